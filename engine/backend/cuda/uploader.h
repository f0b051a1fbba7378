#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <span>

#include "engine/backend/cuda/resources.h"

namespace cria::cuda {

/// Copies to the device through a ring of pinned pieces, so that the host fills one while the bus
/// carries another. The ring is all that it pins, however much is sent.
class Uploader {
 public:
  static constexpr size_t kPieceBytes = size_t{8} << 20;

  /// Writes the bytes that belong at `offset` from the copy's start.
  using Fill = std::function<void(std::span<std::byte> piece, size_t offset)>;

  explicit Uploader(cudaStream_t stream);
  Uploader(const Uploader&) = delete;
  Uploader& operator=(const Uploader&) = delete;
  ~Uploader();

  /// Both are ordered on the stream, and done with the source when they return.
  void send(void* to, size_t bytes, const Fill& fill);
  void send(void* to, const void* from, size_t bytes);

 private:
  struct Piece {
    Pinned<std::byte> data = allocate_pinned<std::byte>(kPieceBytes);
    OwnedEvent sent = make_event();
  };

  cudaStream_t stream_;
  std::array<Piece, 4> pieces_;
  size_t used_ = 0;
};

}  // namespace cria::cuda
