#pragma once

#include <map>
#include <string>
#include <vector>

#include "engine/grammar/schema_rules/allowance.h"
#include "engine/grammar/schema_rules/conjunction.h"

namespace cria::grammar {

/// The JSON numbers that schemas allow. Equal constraints share one rule.
class JsonNumbers {
 public:
  /// Before draft 6, `1e3` is no integer.
  JsonNumbers(Rules& rules, Allowance& allowance, bool integers_have_exponents)
      : rules_(rules), allowance_(allowance), integers_have_exponents_(integers_have_exponents) {}

  /// Exact for plain decimals and for scientific notation. Leaves to the validator other exponents,
  /// as in `25e3`, and the rounding of long fractions. Multiples have no exponent.
  Expression allowed_by(const Conjunction& all);
  /// `number` in plain decimals and in scientific notation. With `whole`, it has no decimal point.
  Expression literal(const Number& number, bool whole);

 private:
  struct Constraints {
    Types types;
    std::vector<Bound> bounds;
    std::vector<Expression> multiples;
    std::vector<std::string> avoided;  ///< Integers.
  };

  Expression magnitudes(const Constraints& constraints, bool is_negative);
  /// Those of the plain decimals in `magnitudes` that meet what is not a bound.
  Expression narrow(Expression magnitudes, const Constraints& constraints, bool is_negative);
  /// The plain decimals that `divisor` divides, unless that takes too many states.
  std::optional<Expression> multiples_of(const Number& divisor, size_t bounds);
  /// The digits, with or without a point among them, whose integer `divisor` divides.
  Expression digits_divisible_by(int divisor);
  Expression regex(const std::string& text);
  /// The magnitudes above that of `bound`, as plain decimals or in scientific notation.
  Expression plain_above(const Number& bound, bool or_equal, bool is_floor);
  Expression scientific_above(const Number& bound, bool or_equal);

  Rules& rules_;
  Allowance& allowance_;
  bool integers_have_exponents_;
  std::map<std::string, Expression> by_constraints_;
  std::map<std::string, Expression> by_regex_;
};

}  // namespace cria::grammar
