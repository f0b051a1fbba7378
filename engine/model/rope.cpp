#include "engine/model/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace cria {
namespace {

/// Slow dimensions are stretched by the factor, fast ones are kept, and those between are blended.
double scale_llama3(const Rope& rope, double frequency) {
  const double turns = rope.original_context * frequency / (2 * std::numbers::pi);
  if (turns <= rope.low_frequency_factor) return frequency / rope.factor;
  if (turns >= rope.high_frequency_factor) return frequency;
  const double kept = (turns - rope.low_frequency_factor) /
                      (rope.high_frequency_factor - rope.low_frequency_factor);
  return std::lerp(frequency / rope.factor, frequency, kept);
}

/// The same idea, with a blend that is linear in the dimension (arXiv:2309.00071).
double scale_yarn(const Rope& rope, double frequency, int dimension, int dimensions) {
  const auto dimension_making = [&](double turns) {
    return dimensions * std::log(rope.original_context / (2 * std::numbers::pi * turns)) /
           (2 * std::log(rope.theta));
  };
  const double fast = dimension_making(rope.fast_turns);
  const double slow = dimension_making(rope.slow_turns);
  const double first = std::max(rope.whole_dimensions ? std::floor(fast) : fast, 0.0);
  const double last = std::min(rope.whole_dimensions ? std::ceil(slow) : slow, dimensions - 1.0);
  const double stretched = (dimension - first) / (last == first ? 0.001 : last - first);
  return std::lerp(frequency, frequency / rope.factor, std::clamp(stretched, 0.0, 1.0));
}

}  // namespace

std::vector<float> rope_frequencies(const Rope& rope, int head_dim) {
  const int dimensions = rope.dimensions > 0 ? rope.dimensions : head_dim;
  std::vector<float> frequencies;
  for (int i = 0; i < dimensions / 2; ++i) {
    double frequency = std::pow(rope.theta, -2.0 * i / dimensions);
    if (rope.scaling == Rope::Scaling::linear) frequency /= rope.factor;
    if (rope.scaling == Rope::Scaling::llama3) frequency = scale_llama3(rope, frequency);
    if (rope.scaling == Rope::Scaling::yarn) {
      frequency = scale_yarn(rope, frequency, i, dimensions);
    }
    if (!rope.divisors.empty()) frequency /= rope.divisors.at(i);
    frequencies.push_back(static_cast<float>(frequency));
  }
  return frequencies;
}

}  // namespace cria
