#pragma once

#include <vector>

namespace cria {

/// Rotary position embedding, with the ways of stretching it to a longer context.
struct Rope {
  enum class Scaling { none, linear, llama3, yarn };

  double theta = 10000;
  Scaling scaling = Scaling::none;
  double factor = 1;
  // For llama3.
  double low_frequency_factor = 1;
  double high_frequency_factor = 4;
  int original_context = 0;  ///< For yarn too.
  // For yarn: dimensions that make between so many turns in the original context are blended.
  double fast_turns = 32;
  double slow_turns = 1;
  bool whole_dimensions = true;  ///< Whether the blend's bounds are rounded outwards.
  double attention_factor = 1;   ///< Multiplies the cosines and sines.
  /// Empty, or what each frequency is divided by besides. GGUF stores llama3's scaling so.
  std::vector<double> divisors;
  /// LongRoPE's, which replace `divisors` for a long context.
  std::vector<double> long_divisors;
  int dimensions = 0;  ///< How many of a head's first dimensions turn, an even number. 0 is all.

  bool operator==(const Rope&) const = default;
};

/// Radians a position by which dimension i of a head turns, together with i + the result's size.
std::vector<float> rope_frequencies(const Rope& rope, int head_dim);

}  // namespace cria
