#include "kernels/cpu/attention/rope.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/rope.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {

void rotate_heads(const float* rotation, int pairs, int head_count, int head_dim, float* heads) {
  for (float* head = heads; head != heads + head_count * head_dim; head += head_dim) {
    for (int i = 0; i < pairs; i += kLanes) {
      const int count = pairs - i;
      const Vector cosine = load_some(rotation + i, count);
      const Vector sine = load_some(rotation + pairs + i, count);
      const Vector low = load_some(head + i, count);
      const Vector high = load_some(head + pairs + i, count);
      store_some(hn::NegMulAdd(high, sine, hn::Mul(low, cosine)), head + i, count);
      store_some(hn::MulAdd(low, sine, hn::Mul(high, cosine)), head + pairs + i, count);
    }
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(rotate_heads);

void rope_rotation(std::span<const float> frequencies, float scale, int position, float* rotation) {
  for (size_t i = 0; i < frequencies.size(); ++i) {
    // The angle is rounded to fp32, as it was in training.
    const float angle = static_cast<float>(position) * frequencies[i];
    rotation[i] = scale * std::cos(angle);
    rotation[frequencies.size() + i] = scale * std::sin(angle);
  }
}

void rope(const float* rotation, int pairs, int head_count, int head_dim, float* heads) {
  HWY_DYNAMIC_DISPATCH(rotate_heads)(rotation, pairs, head_count, head_dim, heads);
}

}  // namespace cria::cpu
#endif
