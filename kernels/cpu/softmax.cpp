#include "kernels/cpu/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/softmax.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {

float find_peak(const float* values, int size) {
  Vector peak = broadcast(-INFINITY);
  auto valid = hn::FirstN(kFloats, kLanes);
  for (int i = 0; i < size; i += kLanes) {
    const Vector some = load_some(values + i, size - i, -INFINITY);
    peak = hn::Max(peak, some);
    valid = hn::And(valid, hn::Lt(some, broadcast(INFINITY)));
  }
  return hn::AllTrue(kFloats, valid) ? max_of(peak) : NAN;
}

double sum_exponentials(const float* values, int size, float peak, float scale, float* out) {
  // Short runs in fp32 and their total in double, so that a long tail is not rounded away.
  constexpr int kRun = 8 * kLanes;
  double total = 0;
  for (int first = 0; first < size; first += kRun) {
    Vector sums = broadcast(0);
    for (int i = first; i < std::min(first + kRun, size); i += kLanes) {
      const Vector gaps = hn::Sub(load_some(values + i, size - i, -INFINITY), broadcast(peak));
      const Vector masses = exp_of(hn::Mul(gaps, broadcast(scale)));
      store_some(masses, out + i, size - i);
      sums = hn::Add(sums, masses);
    }
    total += sum_of(sums);
  }
  return total;
}

int find_first(const float* values, int size, int start, float floor) {
  for (int i = start; i < size; i += kLanes) {
    const auto found = hn::Ge(load_some(values + i, size - i, NAN), broadcast(floor));
    const auto lane = static_cast<int>(hn::FindFirstTrue(kFloats, found));
    if (lane >= 0) return i + lane;
  }
  return size;
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(find_peak);
HWY_EXPORT(sum_exponentials);
HWY_EXPORT(find_first);

float largest(std::span<const float> values) {
  return HWY_DYNAMIC_DISPATCH(find_peak)(values.data(), static_cast<int>(values.size()));
}

double exponentiate(std::span<const float> values, float peak, float scale, float* out) {
  if (std::isnan(peak)) return NAN;
  return HWY_DYNAMIC_DISPATCH(sum_exponentials)(values.data(), static_cast<int>(values.size()),
                                                peak, scale, out);
}

int find_at_least(std::span<const float> values, int start, float floor) {
  return HWY_DYNAMIC_DISPATCH(find_first)(values.data(), static_cast<int>(values.size()), start,
                                          floor);
}

}  // namespace cria::cpu
#endif
