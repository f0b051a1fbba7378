#include "kernels/cpu/attention/rope.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/rope.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {

void rotate_heads(const float* rotation, int head_count, int head_dim, float* heads) {
  const int half = head_dim / 2;
  for (float* head = heads; head != heads + head_count * head_dim; head += head_dim) {
    for (int i = 0; i < half; i += kLanes) {
      const Vector cosine = load(rotation + i);
      const Vector sine = load(rotation + half + i);
      const Vector low = load(head + i);
      const Vector high = load(head + half + i);
      store(hn::NegMulAdd(high, sine, hn::Mul(low, cosine)), head + i);
      store(hn::MulAdd(low, sine, hn::Mul(high, cosine)), head + half + i);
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

void rope(const float* rotation, int head_count, int head_dim, float* heads) {
  HWY_DYNAMIC_DISPATCH(rotate_heads)(rotation, head_count, head_dim, heads);
}

}  // namespace cria::cpu
#endif
