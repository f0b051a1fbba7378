#include "kernels/cuda/attention/heads.h"
#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {
namespace {

constexpr int kHeadThreads = 256;
constexpr int kWarps = kHeadThreads / kWarpSize;
static_assert(kScaleDims == kWarpSize);

/// One head of one token, as attention is to read it.
class Head {
 public:
  __device__ Head(const HeadArguments& arguments, int token, int head) {
    const HeadTargets& targets = arguments.targets;
    const HeadShape& shape = targets.cache.shape;
    const int row_heads = shape.heads + arguments.kv_parts * shape.kv_heads;
    const int source = head < row_heads ? head : head - shape.kv_heads;
    products_ =
        arguments.products + (static_cast<size_t>(token) * row_heads + source) * shape.head_dim;
    if (arguments.bias != nullptr) bias_ = arguments.bias + source * shape.head_dim;
    if (head >= shape.heads + shape.kv_heads) {
      if (arguments.norms.of_values) scale_ = inverse_rms(shape.head_dim, arguments.norms.epsilon);
      return;
    }
    is_key_ = head >= shape.heads;
    if (!is_key_ && arguments.growth.rate > 0) {
      growth_ = arguments.growth.at(arguments.step_tokens[token].position);
    }
    spreads_ = arguments.spreads_outliers;
    rotations_ = targets.rotations + token * targets.rotation_stride;
    pairs_ = targets.rotated_pairs;
    gain_ = is_key_ ? arguments.norms.key_gain : arguments.norms.query_gain;
    if (gain_ != nullptr) scale_ = inverse_rms(shape.head_dim, arguments.norms.epsilon);
  }

  /// A lane's dimension of the run of 32 that starts at `first`, or 0 past the head's end.
  [[nodiscard]] __device__ float in_run(int first, int head_dim) const {
    const int run = min(head_dim - first, kScaleDims);
    float value = lane_id() < run ? __fmul_rn(growth_, rotated(first + lane_id())) : 0;
    if (!spreads_) return value;
    for (int distance = 1; distance < run; distance *= 2) {
      const float other = __shfl_xor_sync(kAllLanes, value, distance);
      value = (lane_id() & distance) == 0 ? __fadd_rn(value, other) : __fsub_rn(other, value);
    }
    return value * (is_key_ ? spread_key_factor(run) : kSpreadQueryFactor);
  }

 private:
  [[nodiscard]] __device__ float inverse_rms(int head_dim, float epsilon) const {
    float squares = 0;
    for (int i = lane_id(); i < head_dim; i += kWarpSize) squares += biased(i) * biased(i);
    return rsqrtf(warp_reduce(squares, Sum()) / static_cast<float>(head_dim) + epsilon);
  }

  [[nodiscard]] __device__ float rotated(int dim) const {
    if (dim >= 2 * pairs_) return normalised(dim);
    const bool is_low = dim < pairs_;
    const float2 rotation = rotations_[is_low ? dim : dim - pairs_];
    const float partner = is_low ? -normalised(dim + pairs_) : normalised(dim - pairs_);
    return fmaf(normalised(dim), rotation.x, __fmul_rn(partner, rotation.y));
  }

  [[nodiscard]] __device__ float biased(int dim) const {
    return products_[dim] + (bias_ != nullptr ? bias_[dim] : 0);
  }
  [[nodiscard]] __device__ float normalised(int dim) const {
    return __fmul_rn(biased(dim), gain_ != nullptr ? scale_ * gain_[dim] : scale_);
  }

  const float* products_;
  const float* bias_ = nullptr;
  const float* gain_ = nullptr;
  float scale_ = 1;
  float growth_ = 1;
  const float2* rotations_ = nullptr;
  int pairs_ = 0;
  bool is_key_ = false;
  bool spreads_ = false;
};

__device__ void store_rounded(const Head& head, const LayerCache& cache, Bits16* out) {
  const int head_dim = cache.shape.head_dim;
  for (int first = 0; first < head_dim; first += kWarpSize) {
    const float value = head.in_run(first, head_dim);
    if (first + lane_id() < head_dim) out[first + lane_id()] = narrow_to(cache.dtype, value);
  }
}

/// For token `place` of a page's half.
__device__ void store_codes(const Head& head, const LayerCache& cache, std::byte* half, int place) {
  const int head_dim = cache.shape.head_dim;
  for (int first = 0; first < head_dim; first += kWarpSize) {
    const int dim = first + lane_id();
    const float value = head.in_run(first, head_dim);
    const CodeScale scale(warp_reduce(CodeScale::magnitude(value), Larger()));
    if (dim < head_dim) reinterpret_cast<int8_t*>(half)[place * head_dim + dim] = scale.code(value);
    if (lane_id() == 0)
      reinterpret_cast<Bits16*>(half + cache.scales_offset(dim))[place] = scale.bits;
  }
}

/// A warp for each head of each token.
__global__ void __launch_bounds__(kHeadThreads)
    finish_head(const __grid_constant__ HeadArguments arguments) {
  const LayerCache& cache = arguments.targets.cache;
  const HeadShape& shape = cache.shape;
  if (arguments.norms.query_gain != nullptr && thread_id() * kWarpSize < shape.head_dim) {
    prefetch_line(arguments.norms.query_gain + thread_id() * kWarpSize);
    if (arguments.kv_parts > 0) prefetch_line(arguments.norms.key_gain + thread_id() * kWarpSize);
  }
  wait_for_previous_kernel();
  const auto token = static_cast<int>(blockIdx.x);
  const int index = static_cast<int>(blockIdx.y) * kWarps + warp_id();
  const int cache_index = arguments.targets.cache_indices[token];
  if (index >= arguments.heads_to_write() || cache_index < 0) return;
  const Head head(arguments, token, index);
  if (index < shape.heads) {
    const size_t row = static_cast<size_t>(token) * shape.heads + index;
    return store_rounded(head, cache, arguments.queries + row * shape.head_dim);
  }
  const int kv_index = index - shape.heads;
  std::byte* half =
      cache.half(cache_index / kPageTokens, kv_index % shape.kv_heads, kv_index >= shape.kv_heads);
  const int place = cache_index % kPageTokens;
  if (cache.eight_bit) return store_codes(head, cache, half, place);
  store_rounded(head, cache, reinterpret_cast<Bits16*>(half) + place * shape.head_dim);
}

}  // namespace

void finish_heads(const Queue& queue, const HeadArguments& arguments) {
  const dim3 blocks(arguments.tokens, ceil_div(arguments.heads_to_write(), kWarps));
  launch(queue, "finish the heads", finish_head, {blocks, kHeadThreads}, arguments);
}

}  // namespace cria::cuda
