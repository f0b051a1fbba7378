#include "kernels/cuda/matmul/tiles.cuh"

namespace cria::cuda {

void matmul(const Queue& queue, const Matrix& weights, const Bits16* x, int tokens,
            const Epilogue& epilogue, const MatmulWorkspace& workspace) {
  const MatmulPlan plan(weights, tokens, epilogue, queue.tuning);
  if (tokens <= queue.tuning.narrow_tokens) {
    matmul_narrow(queue, plan, x);
  } else {
    matmul_wide(queue, plan, x, workspace);
  }
}

PartialSums residual_matmul(const Queue& queue, const Matrix& weights, const Bits16* x, int tokens,
                            const Epilogue& epilogue, const MatmulWorkspace& workspace) {
  auto* sums = reinterpret_cast<float*>(workspace.partials);
  MatmulPlan plan(weights, tokens, {.floats = sums, .stride = static_cast<size_t>(weights.rows)},
                  queue.tuning);
  if (queue.tuning.norm_adds == 0 || plan.splits == 1 || tokens <= queue.tuning.narrow_tokens ||
      tokens > kMaxSplitTokens) {
    matmul(queue, weights, x, tokens, epilogue, workspace);
    return {};
  }
  plan.splits_apart = true;
  matmul_wide(queue, plan, x, workspace);
  return {sums, epilogue.bias, plan.splits, tokens, epilogue.multiplier};
}

void norm_matmul(const Queue& queue, const Matrix& weights, const NormInput& input, int tokens,
                 const Epilogue& epilogue, const MatmulWorkspace& workspace, Bits16* scratch) {
  if (try_norm_matmul_narrow(queue, MatmulPlan(weights, tokens, epilogue, queue.tuning), input))
    return;
  normalise(queue, input, tokens, weights.columns, weights.dtype, scratch);
  matmul(queue, weights, scratch, tokens, epilogue, workspace);
}

}  // namespace cria::cuda
