#include "engine/model/rope.h"

#include <cmath>
#include <numbers>

namespace cria {
namespace {

/// Slow dimensions are stretched by the factor, fast ones are kept, and those between are blended.
double scale_llama3(const RopeConfig& rope, double frequency) {
  const double turns = rope.original_context * frequency / (2 * std::numbers::pi);
  if (turns <= rope.low_frequency_factor) return frequency / rope.factor;
  if (turns >= rope.high_frequency_factor) return frequency;
  const double kept = (turns - rope.low_frequency_factor) /
                      (rope.high_frequency_factor - rope.low_frequency_factor);
  return std::lerp(frequency / rope.factor, frequency, kept);
}

}  // namespace

std::vector<float> rope_frequencies(const RopeConfig& rope, int head_dim) {
  std::vector<float> frequencies;
  for (int i = 0; i < head_dim / 2; ++i) {
    double frequency = std::pow(rope.theta, -2.0 * i / head_dim);
    if (rope.scaling == RopeConfig::Scaling::linear) frequency /= rope.factor;
    if (rope.scaling == RopeConfig::Scaling::llama3) frequency = scale_llama3(rope, frequency);
    frequencies.push_back(static_cast<float>(frequency));
  }
  return frequencies;
}

}  // namespace cria
