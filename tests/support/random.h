#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

#include "kernels/dtype.h"

namespace cria::testing {

/// Seeded, so that a failure can be repeated.
class Random {
 public:
  explicit Random(uint32_t seed) : engine_(seed) {}

  /// Both ends are included.
  int between(int least, int most) { return std::uniform_int_distribution(least, most)(engine_); }
  double uniform(double least, double most) {
    return std::uniform_real_distribution(least, most)(engine_);
  }
  bool chance(double probability) { return uniform(0, 1) < probability; }

  std::vector<int32_t> tokens(int count, int vocab_size) {
    std::vector<int32_t> ids(count);
    for (int32_t& id : ids) id = between(0, vocab_size - 1);
    return ids;
  }

  /// Normal values that bf16 and f16 both hold exactly.
  std::vector<float> values(size_t count, float deviation, float mean = 0) {
    std::normal_distribution<float> normal(mean, deviation);
    std::vector<float> out(count);
    for (float& value : out)
      value = widen_f16(narrow_f16(widen_bf16(narrow_bf16(normal(engine_)))));
    return out;
  }

  std::mt19937& engine() { return engine_; }

 private:
  std::mt19937 engine_;
};

inline std::vector<Bits16> narrow_all(const std::vector<float>& values, Dtype dtype) {
  std::vector<Bits16> bits;
  bits.reserve(values.size());
  for (const float value : values) bits.push_back(narrow(value, dtype));
  return bits;
}

}  // namespace cria::testing
