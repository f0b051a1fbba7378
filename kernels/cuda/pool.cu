#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/pool.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {
namespace {

constexpr int kPieceThreads = kPageTokens * kWarpSize;
constexpr int kTextThreads = 1024;

/// A token's norm, before its gain, is (x - mean) * scale.
struct Standardiser {
  float mean;
  float scale;
};

/// By one warp. The variance gets a pass of its own, since a difference of squares would cancel.
__device__ Standardiser measure_row(const float4* row, int width, const NormInput& norm) {
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
#pragma unroll 8
    for (int i = lane_id(); i < width / 4; i += kWarpSize) {
      const float4 x = row[i];
      sum += term(x.x) + term(x.y) + term(x.z) + term(x.w);
    }
    return warp_reduce(sum, Sum()) / static_cast<float>(width);
  };
  const float mean = norm.shift != nullptr ? mean_of([](float x) { return x; }) : 0;
  return {mean, rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + norm.epsilon)};
}

/// A block takes a piece: first with a warp for each token, and then with a thread for each 4
/// columns, whose second reading of the rows comes from the caches.
__global__ void __launch_bounds__(kPieceThreads, 2) add_piece_to_page(PoolArguments arguments) {
  __shared__ Standardiser tokens[kPageTokens];

  const PagePiece piece = arguments.pieces[blockIdx.x];
  const int quads = arguments.width / 4;
  const auto* rows = reinterpret_cast<const float4*>(arguments.norm.residual) +
                     static_cast<size_t>(piece.first_token) * quads;
  wait_for_previous_kernel();
  if (warp_id() < piece.token_count) {
    const Standardiser token =
        measure_row(rows + warp_id() * quads, arguments.width, arguments.norm);
    if (lane_id() == 0) tokens[warp_id()] = token;
  }
  __syncthreads();

  auto* sums =
      reinterpret_cast<float4*>(arguments.page_sums) + static_cast<size_t>(piece.page) * quads;
  for (int i = thread_id(); i < quads; i += kPieceThreads) {
    float4 sum = piece.continues ? sums[i] : float4{};
#pragma unroll 4
    for (int token = 0; token < piece.token_count; ++token) {
      const auto [mean, scale] = tokens[token];
      const float4 x = rows[token * quads + i];
      add_multiple(sum, {x.x - mean, x.y - mean, x.z - mean, x.w - mean}, scale);
    }
    sums[i] = sum;
  }
}

/// A block takes a text, and a thread a column at a time.
__global__ void __launch_bounds__(kTextThreads) finish_embedding(PoolArguments arguments) {
  const PooledText text = arguments.texts[blockIdx.x];
  const NormInput& norm = arguments.norm;
  const auto width = static_cast<size_t>(arguments.width);
  const int32_t* pages = arguments.pages + text.first_page;
  float* out = arguments.embeddings + blockIdx.x * width;
  wait_for_previous_kernel();

  float squares = 0;
  for (int i = thread_id(); i < text.dimensions; i += kTextThreads) {
    float sum = 0;
#pragma unroll 8
    for (int nth = 0; nth < text.page_count; ++nth) {
      sum += arguments.page_sums[pages[nth] * width + i];
    }
    const float value = fmaf(sum / static_cast<float>(text.token_count), norm.gain[i],
                             norm.shift != nullptr ? norm.shift[i] : 0);
    out[i] = value;
    squares = fmaf(value, value, squares);
  }
  if (!text.normalize) return;
  const float length =
      fmaxf(sqrtf(block_reduce<kTextThreads>(squares, Sum())), kLeastEmbeddingLength);
  for (int i = thread_id(); i < text.dimensions; i += kTextThreads) out[i] /= length;
}

}  // namespace

void pool(const Queue& queue, const PoolArguments& arguments) {
  if (arguments.piece_count == 0) return;  // a text's last token is always in a piece
  complete_residual(queue, arguments.norm, arguments.width);
  launch(queue, "pool tokens", add_piece_to_page, {dim3(arguments.piece_count), kPieceThreads},
         arguments);
  if (arguments.text_count == 0) return;
  launch(queue, "finish embeddings", finish_embedding, {dim3(arguments.text_count), kTextThreads},
         arguments);
}

}  // namespace cria::cuda
