#include "kernels/cpu/activation.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/activation.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {
namespace {

/// From e^-|x|, which cannot overflow.
HWY_INLINE Vector sigmoid(Vector x) {
  const Vector one = broadcast(1);
  const Vector decay = exp_of(hn::Neg(hn::Abs(x)));
  return hn::Div(hn::IfThenElse(hn::Lt(x, broadcast(0)), decay, one), hn::Add(one, decay));
}

}  // namespace

void apply_gate(const float* gate, const float* up, int size, float* out) {
  for (int i = 0; i < size; i += kLanes) {
    const Vector x = load_some(gate + i, size - i);
    store_some(hn::Mul(hn::Mul(x, sigmoid(x)), load_some(up + i, size - i)), out + i, size - i);
  }
}

void apply_gelu(const float* values, int size, float* out) {
  // (1 + tanh(y)) / 2 is sigmoid(2y), with y = sqrt(2 / pi) * (x + 0.044715 x^3).
  constexpr float kLinear = 1.5957691216F;
  constexpr float kCubic = 0.044715F * kLinear;
  for (int i = 0; i < size; i += kLanes) {
    const Vector x = load_some(values + i, size - i);
    const Vector slope = hn::MulAdd(hn::Mul(x, x), broadcast(kCubic), broadcast(kLinear));
    store_some(hn::Mul(x, sigmoid(hn::Mul(x, slope))), out + i, size - i);
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(apply_gate);
HWY_EXPORT(apply_gelu);

void swiglu(const float* gate, const float* up, int size, float* out) {
  HWY_DYNAMIC_DISPATCH(apply_gate)(gate, up, size, out);
}

void gelu(const float* x, int size, float* out) { HWY_DYNAMIC_DISPATCH(apply_gelu)(x, size, out); }

}  // namespace cria::cpu
#endif
