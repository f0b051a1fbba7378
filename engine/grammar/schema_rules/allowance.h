#pragma once

#include <cstdint>

namespace cria::grammar {

/// How much of a grammar may go to exactness that is costly. What it does not pay for is let
/// through by the masks and left to the validator.
struct Allowance {
  /// Whether choices multiply without limit, as in an `allOf` of several `anyOf`.
  bool multiplies_choices;
  /// How many more alternatives conditions and exclusions may give one value.
  int alternatives_per_value;
  /// The rest are for the whole schema.
  int64_t splits;     ///< Of a value into alternatives, by a condition or an exclusion.
  int64_t copies;     ///< Of an item, a property or a digit, made to count them.
  int64_t free_text;  ///< States that take most letters, made to count or compare strings.
  int64_t patterns;   ///< Such states in the patterns themselves.

  /// Takes `cost` from one of the members, unless it has too little left.
  static bool take(int64_t& left, int64_t cost) {
    if (cost > left) return false;
    left -= cost;
    return true;
  }
};

inline constexpr Allowance kGenerous{.multiplies_choices = true,
                                     .alternatives_per_value = 64,
                                     .splits = 50'000,
                                     .copies = 20'000,
                                     .free_text = 400,
                                     .patterns = INT64_MAX};
/// For a schema whose most exact masks are beyond the limits.
inline constexpr Allowance kFrugal{.multiplies_choices = false,
                                   .alternatives_per_value = 4,
                                   .splits = 2'000,
                                   .copies = 1'000,
                                   .free_text = 32,
                                   .patterns = 256};

}  // namespace cria::grammar
