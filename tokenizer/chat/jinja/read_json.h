#pragma once

#include <string_view>

#include "tokenizer/chat/jinja/value.h"

namespace cria::chat {

/// Every string counts as the caller's. As in Python, an object's keys keep their order, and a
/// repeated one takes its last value. Throws `Error` (invalid_request).
Value read_json(std::string_view text, Budget& budget);

}  // namespace cria::chat
