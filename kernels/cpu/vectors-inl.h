// Highway includes this once for each instruction set, hence the toggled guard.
#if defined(CRIA_KERNELS_CPU_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CRIA_KERNELS_CPU_VECTORS_INL_H
#undef CRIA_KERNELS_CPU_VECTORS_INL_H
#else
#define CRIA_KERNELS_CPU_VECTORS_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "kernels/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::CappedTag<float, 16>;
using Vector = hn::Vec<Floats>;
inline constexpr Floats kFloats;
inline constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));
inline constexpr int kRegisters = kLanes == 16 || HWY_ARCH_ARM_A64 ? 32 : 16;

/// Loads fp32, or widens hwy::float16_t or hwy::bfloat16_t.
template <class T>
HWY_INLINE Vector load(const T* from) {
  if constexpr (sizeof(T) == sizeof(float)) {
    return hn::LoadU(kFloats, from);
  } else {
    return hn::PromoteTo(kFloats, hn::LoadU(hn::Rebind<T, Floats>(), from));
  }
}

HWY_INLINE void store(Vector values, float* to) { hn::StoreU(values, kFloats, to); }
HWY_INLINE Vector broadcast(float value) { return hn::Set(kFloats, value); }
HWY_INLINE float sum_of(Vector values) { return hn::GetLane(hn::SumOfLanes(kFloats, values)); }
HWY_INLINE float max_of(Vector values) { return hn::GetLane(hn::MaxOfLanes(kFloats, values)); }

/// Loads min(count, kLanes) elements; the other lanes hold `padding`.
template <class T>
HWY_INLINE Vector load_some(const T* from, int count, T padding = T()) {
  if (HWY_LIKELY(count >= kLanes)) return load(from);
  T padded[kLanes];
  std::fill_n(padded, kLanes, padding);
  std::memcpy(padded, from, count * sizeof(T));
  return load(padded);
}

HWY_INLINE void store_some(Vector values, float* to, int count) {
  if (HWY_LIKELY(count >= kLanes)) return store(values, to);
  float lanes[kLanes];
  store(values, lanes);
  std::memcpy(to, lanes, count * sizeof(float));
}

/// e^x for x <= 0, with 0 in place of results that would be subnormal, and so slow.
HWY_INLINE Vector exp_of(Vector x) {
  const Vector least = broadcast(-80.0F);
  return hn::IfThenZeroElse(hn::Lt(x, least), hn::Exp(kFloats, hn::Max(x, least)));
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
