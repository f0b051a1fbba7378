#include "kernels/cuda/launch.cuh"
#include "kernels/cuda/rms_norm.cuh"

namespace cria::cuda {
namespace {

/// A block adds one token's partial sums to its row of the residual stream. A thread writes the
/// same quads (runs of 4 columns) that it goes on to normalise, so no barrier follows.
__device__ void add_pending(const NormInput& input, int width) {
  const PartialSums& pending = input.pending;
  if (pending.splits == 0) return;
  const int quads = width / 4;
  auto* row = reinterpret_cast<float4*>(input.residual) + size_t{blockIdx.x} * quads;
  const auto* sums = reinterpret_cast<const float4*>(pending.sums) + size_t{blockIdx.x} * quads;
  const auto* bias = reinterpret_cast<const float4*>(pending.bias);
  for (int first = thread_id(); first < quads; first += kHeldQuads * kNormThreads) {
    // Past the row's end it repeats the last quad, so that no branch comes between the loads.
    const auto load = [&](const float4* from, float4(&to)[kHeldQuads]) {
#pragma unroll
      for (int nth = 0; nth < kHeldQuads; ++nth) {
        to[nth] = from[min(first + nth * kNormThreads, quads - 1)];
      }
    };
    float4 total[kHeldQuads] = {};
    float4 terms[2][kHeldQuads];
    float4 old[kHeldQuads];
#pragma unroll
    for (int nth = 0; nth < kHeldQuads; ++nth) {
      if (first + nth * kNormThreads < quads) old[nth] = row[first + nth * kNormThreads];
    }
#pragma unroll 1
    for (int split = 0; split < pending.splits; split += 2) {
      load(sums + split * pending.tokens * quads, terms[0]);
      load(sums + (split + 1) * pending.tokens * quads, terms[1]);
#pragma unroll
      for (int nth = 0; nth < kHeldQuads; ++nth) {
        add_to(total[nth], terms[0][nth]);
        add_to(total[nth], terms[1][nth]);
      }
    }
    if (bias != nullptr) load(bias, terms[0]);
#pragma unroll
    for (int nth = 0; nth < kHeldQuads; ++nth) {
      if (first + nth * kNormThreads >= quads) break;
      if (bias != nullptr) add_to(total[nth], terms[0][nth]);
      add_multiple(old[nth], total[nth], pending.multiplier);
      row[first + nth * kNormThreads] = old[nth];
    }
  }
}

/// Waits until the residual stream is complete. A norm is short, so it lets the next kernel start
/// first: that matmul then fetches its weights while the matmul before the norm is finishing.
__device__ void await_residual(const NormInput& input, int width) {
  if (input.pending.bias != nullptr) prefetch_quads(input.pending.bias, 0, width);
  admit_next_kernel();
  wait_for_previous_kernel(/*admits_next=*/false);
  add_pending(input, width);
}

__global__ void __launch_bounds__(kNormThreads, 2) add_pending_row(NormInput input, int width) {
  await_residual(input, width);
}

template <class T>
__global__ void __launch_bounds__(kNormThreads, 2)
    rms_norm_row(NormInput input, int width, Bits16* out) {
  __shared__ float warp_sums[kNormWarps];

  HeldGains gains;
  gains.fetch(input.gain, width);
  await_residual(input, width);
  normalise_rows<T, 1>(input, gains, static_cast<int>(blockIdx.x), 1, width,
                       out + static_cast<size_t>(blockIdx.x) * width, width, warp_sums);
}

/// The variance gets a pass of its own, since a difference of squares would cancel.
template <class T>
__global__ void __launch_bounds__(kNormThreads, 2)
    layer_norm_row(NormInput input, int width, Bits16* out) {
  prefetch_quads(input.gain, 0, width);
  prefetch_quads(input.shift, 0, width);
  await_residual(input, width);
  const float4* row = input.row(static_cast<int>(blockIdx.x), width);
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
    for (int i = thread_id(); i < width / 4; i += kNormThreads) {
      const float4 x = row[i];
      sum += term(x.x) + term(x.y) + term(x.z) + term(x.w);
    }
    return block_reduce<kNormThreads>(sum, Sum()) / static_cast<float>(width);
  };
  const float mean = mean_of([](float x) { return x; });
  const float scale =
      rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + input.epsilon);

  auto* quads = reinterpret_cast<uint2*>(out + static_cast<size_t>(blockIdx.x) * width);
  for (int i = thread_id(); i < width / 4; i += kNormThreads) {
    const float4 x = row[i];
    const float4 gain = reinterpret_cast<const float4*>(input.gain)[i];
    const float4 shift = reinterpret_cast<const float4*>(input.shift)[i];
    quads[i] = {
        pack<T>((x.x - mean) * scale * gain.x + shift.x, (x.y - mean) * scale * gain.y + shift.y),
        pack<T>((x.z - mean) * scale * gain.z + shift.z, (x.w - mean) * scale * gain.w + shift.w)};
  }
}

__device__ float4 own_quad(const float* rows, int width, int quad) {
  return reinterpret_cast<const float4*>(rows + size_t{blockIdx.x} * width)[quad];
}

__device__ float4 times_gain(const float4& x, const float* gains, int quad) {
  const float4 gain = reinterpret_cast<const float4*>(gains)[quad];
  return {x.x * gain.x, x.y * gain.y, x.z * gain.z, x.w * gain.w};
}

/// 1 over the root mean square of the row whose quads `row` gives.
template <class Row>
__device__ float inverse_rms(const Row& row, int width, float epsilon) {
  float squares = 0;
#pragma unroll 4
  for (int i = thread_id(); i < width / 4; i += kNormThreads)
    squares = add_squares(squares, row(i));
  return rsqrtf(block_reduce<kNormThreads>(squares, Sum()) / static_cast<float>(width) + epsilon);
}

/// The second pass finds the row in the L1 cache.
template <class Row>
__device__ void add_row(const Row& row, const NormalisedOutput& output, int width) {
  const float kept = output.residual_gain != nullptr ? *output.residual_gain : 1;
  const float scale = output.multiplier * inverse_rms(row, width, output.epsilon);
  auto* residual = reinterpret_cast<float4*>(output.residual + size_t{blockIdx.x} * width);
  for (int i = thread_id(); i < width / 4; i += kNormThreads) {
    float4 sum = residual[i];
    add_multiple(sum, times_gain(row(i), output.gain, i), scale);
    residual[i] = {kept * sum.x, kept * sum.y, kept * sum.z, kept * sum.w};
  }
}

__global__ void __launch_bounds__(kNormThreads, 2)
    add_normalised_row(NormalisedOutput output, int width) {
  prefetch_quads(output.gain, 0, width);
  wait_for_previous_kernel();
  const auto biased = [&](int i) {
    float4 x = own_quad(output.products, width, i);
    if (output.bias != nullptr) add_to(x, reinterpret_cast<const float4*>(output.bias)[i]);
    return x;
  };
  add_row(biased, output, width);
}

__global__ void __launch_bounds__(kNormThreads, 2)
    add_normalised_sum_row(NormalisedTerm first, NormalisedTerm second, NormalisedOutput output,
                           int width) {
  prefetch_quads(first.gain, 0, width);
  prefetch_quads(second.gain, 0, width);
  prefetch_quads(output.gain, 0, width);
  wait_for_previous_kernel();
  const auto of_first = [&](int i) { return own_quad(first.products, width, i); };
  const auto of_second = [&](int i) { return own_quad(second.products, width, i); };
  const float first_scale = inverse_rms(of_first, width, first.epsilon);
  const float second_scale = inverse_rms(of_second, width, second.epsilon);
  const auto both = [&](int i) {
    float4 sum = {};
    add_multiple(sum, times_gain(of_first(i), first.gain, i), first_scale);
    add_multiple(sum, times_gain(of_second(i), second.gain, i), second_scale);
    return sum;
  };
  add_row(both, output, width);
}

}  // namespace

void add_normalised(const Queue& queue, const NormalisedOutput& output, int tokens, int width) {
  launch(queue, "add a normalised output", add_normalised_row, {dim3(tokens), kNormThreads}, output,
         width);
}

void add_normalised_sum(const Queue& queue, const NormalisedTerm& first,
                        const NormalisedTerm& second, const NormalisedOutput& output, int tokens,
                        int width) {
  launch(queue, "add a normalised sum", add_normalised_sum_row, {dim3(tokens), kNormThreads}, first,
         second, output, width);
}

void complete_residual(const Queue& queue, const NormInput& input, int width) {
  if (input.pending.splits == 0) return;
  launch(queue, "add partial sums", add_pending_row, {dim3(input.pending.tokens), kNormThreads},
         input, width);
}

void normalise(const Queue& queue, NormInput input, int row_count, int width, Dtype dtype,
               Bits16* out) {
  // `input.rows` may name a token twice, and two blocks would then both add its partial sums.
  if (input.rows != nullptr) {
    complete_residual(queue, input, width);
    input.pending = {};
  }
  with_type(dtype, [&]<class T>(T) {
    launch(queue, "normalise", input.shift != nullptr ? layer_norm_row<T> : rms_norm_row<T>,
           {dim3(row_count), kNormThreads}, input, width, out);
  });
}

}  // namespace cria::cuda
