#pragma once

// JSON values as a schema sees them: their types, and when two are equal.

#include <compare>
#include <set>
#include <string>
#include <vector>

#include "engine/base/json.h"

namespace cria::grammar {

/// A set of JSON's types. A "number" is an integer or a fraction.
using Types = unsigned;
constexpr Types kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32,
                kObject = 64, kAnyType = 127;
constexpr Types kNumber = kInteger | kFraction;

/// As in JSON Schema, 1.0 is an integer.
Types type_of(JsonView value);

/// As Python reads a number: exactly if it is written as an integer, and else as a double.
struct Number {
  explicit Number(JsonView value);
  explicit Number(int64_t value);

  double nearest;
  std::string digits;  ///< Without the sign, if it was written as an integer of any size.

  [[nodiscard]] std::partial_ordering operator<=>(const Number& other) const;
  /// Exactly, unless `divisor` has a point: then the quotient as a double must be whole.
  [[nodiscard]] bool is_multiple_of(const Number& divisor) const;
};

/// Two values have the same fingerprint if JSON Schema calls them equal: 1 equals 1.0 but not true,
/// and the order of keys does not count. That of an integer or a boolean is its plain JSON, and
/// that of a string is `kStringMark` and then its text. It recurses to the value's depth.
std::string fingerprint(JsonView value);
constexpr char kStringMark = '"';

/// The values of `enum` or `const`.
struct ValueList {
  std::vector<JsonView> values;  ///< In order, and each once.
  std::set<std::string> fingerprints;
};

}  // namespace cria::grammar
