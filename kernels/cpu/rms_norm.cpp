#include "kernels/cpu/rms_norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/rms_norm.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {

void normalise(const float* x, const float* gain, int size, float epsilon, float* out) {
  Vector squares = broadcast(0);
  for (int i = 0; i < size; i += kLanes) {
    const Vector values = load_some(x + i, size - i);
    squares = hn::MulAdd(values, values, squares);
  }
  const Vector scale = broadcast(1 / std::sqrt(sum_of(squares) / size + epsilon));
  for (int i = 0; i < size; i += kLanes) {
    const Vector scaled = hn::Mul(load_some(x + i, size - i), scale);
    store_some(hn::Mul(scaled, load_some(gain + i, size - i)), out + i, size - i);
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(normalise);

void rms_norm(const float* x, const float* gain, int size, float epsilon, float* out) {
  HWY_DYNAMIC_DISPATCH(normalise)(x, gain, size, epsilon, out);
}

}  // namespace cria::cpu
#endif
