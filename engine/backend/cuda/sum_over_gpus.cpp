#include "engine/backend/cuda/sum_over_gpus.h"

#include "kernels/cuda/norm.h"

namespace cria::cuda {

void sum_over_gpus(StepContext& context, float* values, int rows, int width) {
  const Peers& peers = *context.peers;
  cudaStream_t stream = context.queue.stream;
  const size_t count = static_cast<size_t>(rows) * width;
  // A dependent launch must come right after a kernel that expects it.
  context.queue.chained = false;
  float* terms = context.workspace.terms;
  if (terms == nullptr) return peers.all_reduce(values, count, stream);

  const auto clear = [&](float* data) {
    check(cudaMemsetAsync(data, 0, count * sizeof(float), stream), "clear a sum");
  };
  peers.all_gather(values, terms, count, stream);
  clear(values);
  if (peers.count % 2 != 0) clear(terms + peers.count * count);  // they are added in pairs
  complete_residual(
      context.queue,
      {.residual = values,
       .pending = {.sums = terms, .splits = round_up(peers.count, 2), .tokens = rows}},
      width);
}

}  // namespace cria::cuda
