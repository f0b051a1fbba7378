#include "kernels/cuda/matmul_tiles.cuh"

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

void norm_matmul(const Queue& queue, const Matrix& weights, const NormInput& input, int tokens,
                 const Epilogue& epilogue, const MatmulWorkspace& workspace, Bits16* scratch) {
  if (try_norm_matmul_narrow(queue, MatmulPlan(weights, tokens, epilogue, queue.tuning), input))
    return;
  normalise(queue, input, tokens, weights.columns, weights.dtype, scratch);
  matmul(queue, weights, scratch, tokens, epilogue, workspace);
}

}  // namespace cria::cuda
