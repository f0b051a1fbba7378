#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "engine/backend/cuda/resources.h"
#include "engine/backend/cuda/uploader.h"
#include "engine/backend/weight_loader.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cuda/matmul/matmul.h"

namespace cria::cuda {

/// The rows of several tensors, one after another, on the device.
struct StackedMatrix {
  /// Rows that one matmul takes.
  struct Band {
    Matrix matrix;
    const int32_t* column_order = nullptr;  ///< As in `Quantised`; null if they are in order.
  };

  int rows = 0;
  int columns = 0;
  /// One for all the tensors if they can share a matmul, and else one for each.
  std::vector<Band> bands;
};

/// The pair distance of a matrix whose epilogue combines no rows.
inline constexpr int kUnpaired = 8;

inline bool may_reorder(const Tensor* tensor) {
  return tensor->quantised && tensor->quantised->may_reorder;
}

/// Whether one matmul can take all these tensors, whatever the file holds. `pair_distance` is
/// between the two rows that its epilogue combines.
bool surely_share_a_matmul(std::initializer_list<const Tensor*> parts, int pair_distance);

/// What the model's weights take on the device.
size_t device_weight_bytes(const Model& model);

/// Uploads 16-bit matrices row-major, the one layout that both our matmul and cuBLAS read, and
/// quantised ones packed in tiles.
class Weights {
 public:
  using Matrix = StackedMatrix;
  using Vector = const float*;

  /// `memory` owns what is loaded. `threads` read the files; 0 chooses their number.
  Weights(const Model& model, DeviceMemory& memory, Uploader& uploader, Dtype dtype, int threads);

  Matrix load_matrix(std::initializer_list<const Tensor*> parts, int pair_distance = kUnpaired);
  Vector load_vector(std::initializer_list<const Tensor*> parts);

 private:
  using Parts = std::span<const Tensor* const>;

  Matrix::Band load_band(Parts parts, int pair_distance);
  const Bits16* load_plain(Parts parts, size_t size);
  PackedMatrix load_packed(Parts parts, int pair_distance);
  void send_tiles(Parts parts, int pair_distance, std::byte* to);

  DeviceMemory& memory_;
  Uploader& uploader_;
  Dtype dtype_;
  /// The next free byte of the one allocation for quantised matrices. Their sizes are odd, and the
  /// driver would round each up to 2 MiB.
  std::byte* packed_;
  cpu::ThreadPool readers_;
};

using Loader = WeightLoader<Weights>;

}  // namespace cria::cuda
