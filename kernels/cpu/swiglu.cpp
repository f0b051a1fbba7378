#include "kernels/cpu/swiglu.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/swiglu.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {

void apply_gate(const float* gate, const float* up, int size, float* out) {
  const Vector one = broadcast(1);
  for (int i = 0; i < size; i += kLanes) {
    // The sigmoid from e^-|x|, which cannot overflow.
    const Vector x = load_some(gate + i, size - i);
    const Vector decay = exp_of(hn::Neg(hn::Abs(x)));
    const Vector numerator = hn::IfThenElse(hn::Lt(x, broadcast(0)), decay, one);
    const Vector silu = hn::Mul(x, hn::Div(numerator, hn::Add(one, decay)));
    store_some(hn::Mul(silu, load_some(up + i, size - i)), out + i, size - i);
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(apply_gate);

void swiglu(const float* gate, const float* up, int size, float* out) {
  HWY_DYNAMIC_DISPATCH(apply_gate)(gate, up, size, out);
}

}  // namespace cria::cpu
#endif
