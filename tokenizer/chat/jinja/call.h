#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tokenizer/chat/jinja/value.h"

namespace cria::chat {

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback;
};

/// The arguments of a filter, test, method, function or macro.
struct Call {
  Budget& budget;
  std::string_view name;
  Value self;  ///< What is filtered or tested, or whose method this is.
  Items positional;
  std::vector<Dict::Entry> keywords;  ///< The names are strings, which `dict` makes its keys.

  /// Calls the builtin, and charges the budget for one pass over the strings among its arguments.
  [[nodiscard]] Value run(Builtin builtin) const;

  /// For each name, its argument or null. Throws if an argument is left over.
  [[nodiscard]] std::vector<const Value*> match(std::span<const Parameter> parameters) const;

  /// Also throws if a parameter has neither an argument nor a fallback.
  template <size_t N>
  [[nodiscard]] std::array<Value, N> bind(const Parameter (&parameters)[N]) const {
    std::array<Value, N> values;
    fill(parameters, values);
    return values;
  }

  /// `self`, for a builtin that takes no arguments.
  [[nodiscard]] const Value& alone() const;

 private:
  void fill(std::span<const Parameter> parameters, std::span<Value> values) const;
};

}  // namespace cria::chat
