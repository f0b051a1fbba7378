#pragma once

#include "tokenizer/algorithms/traced_text.h"

namespace cria::tokenizer {

/// Unicode Normalization Form C of valid UTF-8.
TracedText to_nfc(TracedView input);

/// Form KC, which also replaces compatibility characters, such as ligatures and full-width letters.
TracedText to_nfkc(TracedView input);

}  // namespace cria::tokenizer
