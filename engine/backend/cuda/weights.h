#pragma once

#include <cstdint>
#include <initializer_list>
#include <span>
#include <vector>

#include "engine/backend/cuda/offload.h"
#include "engine/backend/cuda/resources.h"
#include "engine/backend/cuda/uploader.h"
#include "engine/backend/weight_loader.h"
#include "kernels/cpu/thread_pool.h"
#include "kernels/cuda/matmul/matmul.h"

namespace cria::cuda {

/// A `TensorStack`, where kernels can read it.
struct StackedMatrix {
  /// Rows that one matmul takes.
  struct Band {
    Matrix matrix;  ///< The first expert's.
    /// [experts][columns], as in `Quantised`; null if they are in order.
    const int32_t* column_order = nullptr;
    size_t bytes = 0;  ///< Of one expert, which the next follows.
    bool on_host = false;

    [[nodiscard]] const std::byte* start() const;
    /// The matrix, for a copy of its bytes that starts at `copy`.
    [[nodiscard]] Matrix at(const std::byte* copy) const;
  };

  int rows = 0;     ///< Of one expert.
  int columns = 0;  ///< Of the input. A band with a `column_order` may have more.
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

size_t device_bytes(const Tensor& matrix);
/// What the model's weights take on the device, with none offloaded.
size_t device_weight_bytes(const Model& model);

/// Uploads 16-bit matrices row-major, the one layout that both our matmul and cuBLAS read, and
/// quantised ones packed in tiles.
class Weights {
 public:
  using Matrix = StackedMatrix;
  using Vector = const float*;

  /// `memory` owns what is loaded. `threads` read the files; 0 chooses their number.
  Weights(const Model& model, const Offload& offload, DeviceMemory& memory, Uploader& uploader,
          Dtype dtype, int threads);

  Matrix load_matrix(const TensorStack& stack, int pair_distance = kUnpaired);
  Vector load_vector(std::initializer_list<const Tensor*> parts);

 private:
  using Parts = std::span<const Tensor* const>;

  Matrix::Band load_band(const TensorStack& stack, int pair_distance);
  std::byte* make_room(size_t bytes, bool is_packed, bool on_host);
  const int32_t* load_column_orders(const TensorStack& stack);
  void send(std::byte* to, size_t bytes, bool on_host, const Uploader::Fill& fill);
  void send_plain(Parts parts, std::byte* to, bool on_host);
  void send_tiles(Parts parts, int pair_distance, std::byte* to, bool on_host);

  const Offload& offload_;
  DeviceMemory& memory_;
  Uploader& uploader_;
  Dtype dtype_;
  /// The next free byte of the one allocation for quantised matrices. Their sizes are odd, and the
  /// driver would round each up to 2 MiB.
  std::byte* packed_;
  std::byte* on_host_;  // likewise, for all that is offloaded
  cpu::ThreadPool readers_;
};

using Loader = WeightLoader<Weights>;

}  // namespace cria::cuda
