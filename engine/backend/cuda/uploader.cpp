#include "engine/backend/cuda/uploader.h"

#include <algorithm>
#include <cstring>

namespace cria::cuda {

Uploader::Uploader(cudaStream_t stream) : stream_(stream) {}

Uploader::~Uploader() {
  // A copy may still be reading a piece. If this fails, the device has stopped anyway.
  static_cast<void>(cudaStreamSynchronize(stream_));
}

void Uploader::send(void* to, size_t bytes, const Fill& fill) {
  for (size_t offset = 0; offset < bytes; offset += kPieceBytes) {
    const Piece& piece = pieces_[used_++ % pieces_.size()];
    const size_t size = std::min(kPieceBytes, bytes - offset);
    check(cudaEventSynchronize(piece.sent.get()), "copy to the GPU");
    fill({piece.data.get(), size}, offset);
    check(cudaMemcpyAsync(static_cast<std::byte*>(to) + offset, piece.data.get(), size,
                          cudaMemcpyHostToDevice, stream_),
          "copy to the GPU");
    check(cudaEventRecord(piece.sent.get(), stream_), "copy to the GPU");
  }
}

void Uploader::send(void* to, const void* from, size_t bytes) {
  send(to, bytes, [from](std::span<std::byte> piece, size_t offset) {
    std::memcpy(piece.data(), static_cast<const std::byte*>(from) + offset, piece.size());
  });
}

}  // namespace cria::cuda
