#pragma once

#include <span>
#include <string_view>

#include "tokenizer/chat/jinja/call.h"

namespace cria::chat {

struct Named {
  std::string_view name;
  Builtin builtin;
};

/// This and the three functions below return null for a name that they lack.
inline const Named* find_in(std::span<const Named> table, std::string_view name) {
  for (const Named& entry : table) {
    if (entry.name == name) return &entry;
  }
  return nullptr;
}

const Named* find_function(std::string_view name);
const Named* find_method(const Value& object, std::string_view name);
const Named* find_sequence_filter(std::string_view name);

/// These look up `call.name`, and throw if there is no such filter or test.
Value apply_filter(const Call& call);
bool apply_test(const Call& call);

}  // namespace cria::chat
