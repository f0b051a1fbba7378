#pragma once

// Which keywords each draft has, and what they may hold.

#include <optional>
#include <string_view>

#include "engine/grammar/schema/places.h"
#include "engine/grammar/schema/values.h"

namespace cria::grammar {

/// How a keyword holds other schemas.
enum class Nesting : uint8_t {
  none,
  direct,   ///< One, or an array of them.
  by_name,  ///< An object of them.
};

Nesting nesting_under(std::string_view keyword);

/// The keywords of one schema that ask something under its draft.
class Keywords {
 public:
  /// Refuses a schema with one that is malformed.
  explicit Keywords(const Place& place);

  [[nodiscard]] std::optional<JsonView> find(std::string_view keyword) const;
  [[nodiscard]] bool empty() const { return found_.empty(); }
  /// Those that `type` allows.
  [[nodiscard]] Types types() const { return types_; }
  /// Those that a keyword such as `minLength` is about.
  [[nodiscard]] Types constrained() const { return constrained_; }

 private:
  std::map<std::string_view, JsonView> found_;
  Types types_ = kAnyType;
  Types constrained_ = 0;
};

}  // namespace cria::grammar
