#include "engine/model/model.h"

#include <algorithm>

namespace cria {

void Model::use_long_context() {
  if (long_context <= max_context) return;
  max_context = long_context;
  for (Layer& layer : layers) {
    for (Block& block : layer) {
      auto* attention = std::get_if<Attention>(&block);
      if (attention == nullptr || !attention->rope || attention->rope->long_divisors.empty())
        continue;
      attention->rope->divisors = attention->rope->long_divisors;
    }
  }
}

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
