#include "engine/backend/cuda/weights.h"

#include <algorithm>
#include <span>
#include <thread>
#include <vector>

#include "engine/backend/read_weights.h"

namespace cria::cuda {
namespace {

// A thread copies about 5 GB/s out of the page cache, and PCIe 5 carries about 50.
constexpr int kMostReaders = 16;

int reader_count(int threads) {
  if (threads == 0) threads = static_cast<int>(std::thread::hardware_concurrency());
  return std::clamp(threads, 1, kMostReaders);
}

}  // namespace

Weights::Weights(DeviceMemory& memory, Uploader& uploader, Dtype dtype, int threads)
    : memory_(memory), uploader_(uploader), dtype_(dtype), readers_(reader_count(threads)) {}

Matrix Weights::load_matrix(std::initializer_list<const Tensor*> parts) {
  Matrix matrix{.dtype = dtype_, .columns = (*parts.begin())->columns};
  for (const Tensor* part : parts) matrix.rows += part->rows;
  auto* data = memory_.allocate<Bits16>(static_cast<size_t>(matrix.rows) * matrix.columns);
  matrix.data = data;
  for (const Tensor* part : parts) {
    send(*part, data);
    data += part->size();
  }
  return matrix;
}

Weights::Vector Weights::load_vector(std::initializer_list<const Tensor*> parts) {
  const std::vector<float> values = to_floats(parts);
  auto* data = memory_.allocate<float>(values.size());
  uploader_.send(data, values.data(), values.size() * sizeof(float));
  return data;
}

void Weights::send(const Tensor& tensor, Bits16* to) {
  const auto fill = [&](std::span<std::byte> piece, size_t offset) {
    read_weights(readers_, tensor, offset / sizeof(Bits16), dtype_,
                 {reinterpret_cast<Bits16*>(piece.data()), piece.size() / sizeof(Bits16)});
  };
  uploader_.send(to, tensor.size() * sizeof(Bits16), fill);
}

}  // namespace cria::cuda
