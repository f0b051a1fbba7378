#pragma once

#include <string_view>
#include <vector>

#include "tokenizer/chat/jinja/value.h"

namespace cria::chat {

/// `symbol` is one of + - * / // % ** ~
Value calculate(std::string_view symbol, const Value& left, const Value& right, Budget& budget);

/// `symbol` is one of == != < <= > >=, "in" and "not in".
bool compare(std::string_view symbol, const Value& left, const Value& right, Budget& budget);

Value negate(const Value& number);
int64_t whole_part(const Value& number);

/// Stable, also in reverse.
void sort_by_first(std::vector<Dict::Entry>& entries, bool reverse, Budget& budget);

}  // namespace cria::chat
