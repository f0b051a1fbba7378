#include "engine/backend/cpu/weights.h"

#include <sys/mman.h>

#include "engine/backend/read_weights.h"

namespace cria::cpu {
namespace {

/// Each matrix starts a cache line.
size_t padded_size(const Tensor& matrix) {
  constexpr size_t kLineElements = 64 / sizeof(Bits16);
  return (matrix.size() + kLineElements - 1) / kLineElements * kLineElements;
}

}  // namespace

Weights::Weights(const Model& model, Dtype dtype, ThreadPool& pool) : dtype_(dtype), pool_(pool) {
  size_t size = 0;
  for (const Tensor* matrix : model.matrices()) size += padded_size(*matrix);
  matrices_ = Buffer<Bits16>(size);
  // Only advice: a system with no huge pages gives small ones.
  madvise(matrices_.data(), size * sizeof(Bits16), MADV_HUGEPAGE);
}

Weights::Matrix Weights::load_matrix(std::initializer_list<const Tensor*> parts) {
  Matrix matrix;
  for (const Tensor* part : parts) {
    Bits16* data = matrices_.data() + used_;
    used_ += padded_size(*part);
    read_weights(pool_, *part, 0, dtype_, {data, part->size()});
    matrix.push_back({data, dtype_, part->rows, part->columns});
  }
  return matrix;
}

}  // namespace cria::cpu
