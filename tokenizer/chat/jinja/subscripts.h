#pragma once

#include <string_view>

#include "tokenizer/chat/jinja/value.h"

namespace cria::chat {

/// `object.name`: a method, else a dict's item. Undefined if there is neither.
Value get_attribute(const Value& object, std::string_view name);

/// `object[key]`: an item, else an attribute. Undefined if there is neither.
Value get_item(const Value& object, const Value& key, Budget& budget);

/// `object[start:stop:step]`, where a part that was left out is none.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step,
                Budget& budget);

}  // namespace cria::chat
