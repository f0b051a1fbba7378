#include "engine/checkpoint/tensor.h"

#include <cmath>
#include <cstring>

namespace cria {
namespace {

template <class Stored, class Widen, class Visit>
void visit_as(const std::byte* data, size_t count, Widen widen_one, Visit visit) {
  for (size_t i = 0; i < count; ++i) {
    Stored stored;
    std::memcpy(&stored, data + i * sizeof stored, sizeof stored);
    visit(i, widen_one(stored));
  }
}

/// Calls visit(index from `first`, value), with the choice of type outside the loop.
template <class Visit>
void visit_elements(const Tensor& tensor, size_t first, size_t count, Visit visit) {
  const std::byte* data = tensor.data.get() + first * size_of(tensor.dtype);
  switch (tensor.dtype) {
    case Dtype::f32:
      return visit_as<float>(data, count, [](float value) { return value; }, visit);
    case Dtype::f16:
      return visit_as<Bits16>(data, count, [](Bits16 bits) { return widen_f16(bits); }, visit);
    case Dtype::bf16:
      return visit_as<Bits16>(data, count, [](Bits16 bits) { return widen_bf16(bits); }, visit);
  }
}

}  // namespace

void convert(const Tensor& tensor, size_t first, Dtype dtype, std::span<Bits16> out) {
  if (tensor.dtype == dtype) {
    std::memcpy(out.data(), tensor.data.get() + first * sizeof(Bits16), out.size_bytes());
    return;
  }
  visit_elements(tensor, first, out.size(),
                 [&](size_t i, float value) { out[i] = narrow(value, dtype); });
}

std::vector<float> to_floats(const Tensor& tensor) {
  std::vector<float> out(tensor.size());
  visit_elements(tensor, 0, out.size(), [&](size_t i, float value) { out[i] = value; });
  return out;
}

bool fits_f16(const Tensor& tensor) {
  if (tensor.dtype == Dtype::f16) return true;
  size_t beyond = 0;
  visit_elements(tensor, 0, tensor.size(), [&](size_t, float value) {
    beyond += static_cast<size_t>(std::fabs(value) > kLargestF16 && std::isfinite(value));
  });
  return beyond == 0;
}

}  // namespace cria
