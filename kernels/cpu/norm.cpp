#include "kernels/cpu/norm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/norm.cpp"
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
    store_some(gain != nullptr ? hn::Mul(scaled, load_some(gain + i, size - i)) : scaled, out + i,
               size - i);
  }
}

void standardise(const float* x, const float* gain, const float* shift, int size, float epsilon,
                 float* out) {
  Vector sums = broadcast(0);
  for (int i = 0; i < size; i += kLanes) sums = hn::Add(sums, load_some(x + i, size - i));
  const float mean = sum_of(sums) / size;
  // Centred before squaring: mean(x^2) - mean(x)^2 would cancel when the mean is large.
  for (int i = 0; i < size; i += kLanes) {
    store_some(hn::Sub(load_some(x + i, size - i), broadcast(mean)), out + i, size - i);
  }
  normalise(out, gain, size, epsilon, out);
  for (int i = 0; i < size; i += kLanes) {
    store_some(hn::Add(load_some(out + i, size - i), load_some(shift + i, size - i)), out + i,
               size - i);
  }
}

void accumulate(const float* x, float factor, int size, float* sum) {
  for (int i = 0; i < size; i += kLanes) {
    const Vector term = load_some(x + i, size - i);
    store_some(hn::MulAdd(term, broadcast(factor), load_some(sum + i, size - i)), sum + i,
               size - i);
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(normalise);
HWY_EXPORT(standardise);
HWY_EXPORT(accumulate);

void rms_norm(const float* x, const float* gain, int size, float epsilon, float* out) {
  HWY_DYNAMIC_DISPATCH(normalise)(x, gain, size, epsilon, out);
}

void layer_norm(const float* x, const float* gain, const float* shift, int size, float epsilon,
                float* out) {
  HWY_DYNAMIC_DISPATCH(standardise)(x, gain, shift, size, epsilon, out);
}

void add_multiple(const float* x, float factor, size_t size, float* sum) {
  HWY_DYNAMIC_DISPATCH(accumulate)(x, factor, static_cast<int>(size), sum);
}

}  // namespace cria::cpu
#endif
