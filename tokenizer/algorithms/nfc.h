#pragma once

#include "tokenizer/algorithms/marked_text.h"

namespace cria::tokenizer {

/// Unicode Normalization Form C of valid UTF-8.
MarkedText to_nfc(MarkedView input);

}  // namespace cria::tokenizer
