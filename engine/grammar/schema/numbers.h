#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/grammar/schema/document.h"

namespace cria::grammar {

/// A number copied out of a schema.
struct Number {
  explicit Number(JsonView value);
  explicit Number(int64_t value);

  double nearest;
  std::optional<int64_t> exact;  ///< If it was written as an integer that fits.
  std::string digits;            ///< Without the sign, if it was written as an integer of any size.
};

struct Bound {
  Number value;
  bool is_lower;
  bool is_exclusive;
};

/// From keywords such as `minimum`, and the formats `int32` and `int64`.
std::vector<Bound> bounds_of(const Schema& schema);

/// The JSON numbers that schemas allow. Equal constraints share one rule.
class JsonNumbers {
 public:
  /// Before draft 6, `1e3` is no integer.
  JsonNumbers(Rules& rules, bool integers_have_exponents)
      : rules_(rules), integers_have_exponents_(integers_have_exponents) {}

  /// Exact for plain decimals and for scientific notation. Leaves to the validator other exponents,
  /// as in `25e3`, and the rounding of long fractions.
  Expression allowed_by(const Conjunction& all, bool whole);
  /// `number` in plain decimals and in scientific notation. With `whole`, it has no decimal point.
  Expression literal(const Number& number, bool whole);

 private:
  Expression magnitudes(const std::vector<Bound>& bounds, bool is_negative, bool whole);
  Expression regex(const std::string& text);
  /// The magnitudes above that of `bound`, as plain decimals or in scientific notation.
  Expression plain_above(const Number& bound, bool or_equal, bool is_floor);
  Expression scientific_above(const Number& bound, bool or_equal);

  Rules& rules_;
  bool integers_have_exponents_;
  std::map<std::string, Expression> by_constraints_;
  std::map<std::string, Expression> by_regex_;
};

}  // namespace cria::grammar
