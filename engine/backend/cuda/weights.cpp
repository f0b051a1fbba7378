#include "engine/backend/cuda/weights.h"

#include <algorithm>
#include <vector>

namespace cria::cuda {

Matrix Weights::load_matrix(std::initializer_list<const Tensor*> parts) {
  Matrix matrix{.dtype = dtype_, .columns = (*parts.begin())->columns};
  for (const Tensor* part : parts) matrix.rows += part->rows;
  auto* data = memory_.allocate<Bits16>(static_cast<size_t>(matrix.rows) * matrix.columns);
  matrix.data = data;
  for (const Tensor* part : parts) {
    write(*part, data);
    data += part->size();
  }
  return matrix;
}

void Weights::write(const Tensor& tensor, Bits16* to) {
  if (tensor.dtype == dtype_) {
    return memory_.write(to, tensor.data.get(), tensor.size() * sizeof(Bits16));
  }
  // A piece at a time, so that the host never holds a second copy.
  constexpr size_t kPiece = size_t{4} << 20;
  std::vector<Bits16> converted;
  for (size_t first = 0; first < tensor.size(); first += kPiece) {
    converted.resize(std::min(kPiece, tensor.size() - first));
    convert(tensor, first, dtype_, converted);
    memory_.write(to + first, converted.data(), converted.size() * sizeof(Bits16));
  }
}

}  // namespace cria::cuda
