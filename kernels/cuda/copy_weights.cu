#include "kernels/cuda/copy_weights.h"
#include "kernels/cuda/launch.cuh"

namespace cria::cuda {
namespace {

constexpr int kCopyThreads = 256;
constexpr int kThreadPieces = 4;
constexpr size_t kBlockPieces = kCopyThreads * kThreadPieces;

__global__ void __launch_bounds__(kCopyThreads)
    copy_pieces(const uint4* from, size_t pieces, const int32_t* uses, uint4* to) {
  wait_for_previous_kernel();
  if (uses != nullptr && uses[blockIdx.y] == 0) return;
  from += blockIdx.y * pieces;
  to += blockIdx.y * pieces;
  const size_t first = blockIdx.x * kBlockPieces + threadIdx.x;
  uint4 held[kThreadPieces] = {};
#pragma unroll
  for (int i = 0; i < kThreadPieces; ++i) {
    if (first + i * kCopyThreads < pieces) held[i] = from[first + i * kCopyThreads];
  }
#pragma unroll
  for (int i = 0; i < kThreadPieces; ++i) {
    if (first + i * kCopyThreads < pieces) to[first + i * kCopyThreads] = held[i];
  }
}

}  // namespace

void copy_weights(const Queue& queue, const std::byte* from, size_t bytes, int count,
                  const int32_t* uses, std::byte* to) {
  const size_t pieces = bytes / sizeof(uint4);
  const auto blocks = static_cast<unsigned>((pieces + kBlockPieces - 1) / kBlockPieces);
  launch(queue, "copy weights from the host", copy_pieces, {dim3(blocks, count), kCopyThreads},
         reinterpret_cast<const uint4*>(from), pieces, uses, reinterpret_cast<uint4*>(to));
}

}  // namespace cria::cuda
