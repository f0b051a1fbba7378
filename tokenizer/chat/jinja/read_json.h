#pragma once

#include <string_view>

#include "tokenizer/chat/jinja/value.h"

namespace cria::chat {

/// Keeps the order of an object's keys, which a template's output shows. Throws Error.
Value read_json(std::string_view text, Author author, Budget& budget);

}  // namespace cria::chat
