#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <vector>

#include "engine/checkpoint/tensor.h"
#include "kernels/cpu/buffer.h"
#include "kernels/cpu/matmul.h"

namespace cria::cpu {

/// Matrices are used where the file maps them, unless they need another type or alignment.
class Weights {
 public:
  using Matrix = std::vector<cpu::Matrix>;
  using Vector = std::span<const float>;

  explicit Weights(Dtype dtype) : dtype_(dtype) {}

  Matrix load_matrix(std::initializer_list<const Tensor*> parts) {
    Matrix matrix;
    for (const Tensor* part : parts)
      matrix.push_back({hold(*part), dtype_, part->rows, part->columns});
    return matrix;
  }

  Vector load_vector(std::initializer_list<const Tensor*> parts) {
    return vectors_.emplace_back(to_floats(parts));
  }

 private:
  const Bits16* hold(const Tensor& tensor) {
    const bool aligned = reinterpret_cast<uintptr_t>(tensor.data.get()) % alignof(Bits16) == 0;
    if (tensor.dtype == dtype_ && aligned) {
      return reinterpret_cast<const Bits16*>(mapped_.emplace_back(tensor.data).get());
    }
    const Buffer<Bits16>& copy = converted_.emplace_back(tensor.size());
    convert(tensor, 0, dtype_, {copy.data(), copy.size()});
    return copy.data();
  }

  Dtype dtype_;
  std::vector<std::shared_ptr<const std::byte>> mapped_;
  std::vector<Buffer<Bits16>> converted_;
  std::vector<std::vector<float>> vectors_;
};

}  // namespace cria::cpu
