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

/// (1 + tanh(y)) / 2 is sigmoid(2y), with y = sqrt(2 / pi) * (x + 0.044715 x^3).
HWY_INLINE Vector gelu_of(Vector x) {
  constexpr float kLinear = 1.5957691216F;
  constexpr float kCubic = 0.044715F * kLinear;
  const Vector slope = hn::MulAdd(hn::Mul(x, x), broadcast(kCubic), broadcast(kLinear));
  return hn::Mul(x, sigmoid(hn::Mul(x, slope)));
}

}  // namespace

void apply_gate(const float* gate, const float* up, int size, float* out) {
  for (int i = 0; i < size; i += kLanes) {
    const Vector x = load_some(gate + i, size - i);
    store_some(hn::Mul(hn::Mul(x, sigmoid(x)), load_some(up + i, size - i)), out + i, size - i);
  }
}

void apply_gelu_gate(const float* gate, const float* up, int size, float multiplier, float* out) {
  for (int i = 0; i < size; i += kLanes) {
    const Vector opened = hn::Mul(gelu_of(load_some(gate + i, size - i)), broadcast(multiplier));
    store_some(hn::Mul(opened, load_some(up + i, size - i)), out + i, size - i);
  }
}

void apply_gelu(const float* values, int size, float* out) {
  for (int i = 0; i < size; i += kLanes) {
    store_some(gelu_of(load_some(values + i, size - i)), out + i, size - i);
  }
}

/// tanh(y) is 2 * sigmoid(2y) - 1.
void apply_cap(float* values, int size, float cap) {
  for (int i = 0; i < size; i += kLanes) {
    const Vector share = sigmoid(hn::Mul(load_some(values + i, size - i), broadcast(2 / cap)));
    store_some(hn::MulSub(share, broadcast(2 * cap), broadcast(cap)), values + i, size - i);
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(apply_gate);
HWY_EXPORT(apply_gelu_gate);
HWY_EXPORT(apply_gelu);
HWY_EXPORT(apply_cap);

void swiglu(const float* gate, const float* up, int size, float* out) {
  HWY_DYNAMIC_DISPATCH(apply_gate)(gate, up, size, out);
}

void geglu(const float* gate, const float* up, int size, float multiplier, float* out) {
  HWY_DYNAMIC_DISPATCH(apply_gelu_gate)(gate, up, size, multiplier, out);
}

void soft_cap(float* x, int size, float cap) { HWY_DYNAMIC_DISPATCH(apply_cap)(x, size, cap); }

void gelu(const float* x, int size, float* out) { HWY_DYNAMIC_DISPATCH(apply_gelu)(x, size, out); }

}  // namespace cria::cpu
#endif
