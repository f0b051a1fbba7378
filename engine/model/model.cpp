#include "engine/model/model.h"

#include <algorithm>

namespace cria {

std::vector<const Tensor*> Model::matrices() const {
  std::vector<const Tensor*> all;
  for_each_block([&](const auto& block) {
    for (const Tensor* matrix : block.matrices()) {
      if (!matrix->empty()) all.push_back(matrix);
    }
  });
  return all;
}

int64_t Model::parameters() const {
  size_t count = 0;
  for_each_block([&](const auto& block) {
    for (const Tensor* matrix : block.matrices()) count += matrix->size();
    for (const Tensor* vector : block.vectors()) count += vector->size();
  });
  return static_cast<int64_t>(count);
}

size_t Model::weight_bytes() const {
  size_t bytes = 0;
  for_each_block([&](const auto& block) {
    for (const Tensor* matrix : block.matrices()) bytes += matrix->loaded_bytes();
    for (const Tensor* vector : block.vectors()) bytes += vector->loaded_bytes();
  });
  return bytes;
}

bool Model::quantised() const {
  return std::ranges::any_of(matrices(),
                             [](const Tensor* matrix) { return matrix->quantised != nullptr; });
}

}  // namespace cria
