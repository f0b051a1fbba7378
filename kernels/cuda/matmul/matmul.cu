#include "kernels/cuda/matmul/tiles.cuh"

namespace cria::cuda {
namespace {

bool is_narrow(const Queue& queue, const MatmulPlan& plan) {
  if (plan.weights.quantised()) return packed_narrow_stages(queue, plan) > 0;
  return plan.tokens <= plan.tuning.narrow_tokens;
}

void run_wide(const Queue& queue, const MatmulPlan& plan, const Bits16* x,
              const MatmulWorkspace& workspace) {
  (plan.weights.quantised() ? matmul_packed_wide : matmul_wide)(queue, plan, x, workspace);
}

/// Returns false, having done nothing, if the norm needs a launch of its own.
bool try_fused_norm(const Queue& queue, const MatmulPlan& plan, const NormInput& input) {
  if (input.shift != nullptr || input.pending.splits > 0 || plan.tokens > plan.tuning.norm_tokens ||
      !is_narrow(queue, plan)) {
    return false;
  }
  if (!plan.weights.quantised()) return try_norm_matmul_narrow(queue, plan, input);
  matmul_packed_narrow(queue, plan, nullptr, input);
  return true;
}

}  // namespace

void matmul(const Queue& queue, const Matrix& weights, const Bits16* x, int tokens,
            const Epilogue& epilogue, const MatmulWorkspace& workspace) {
  const MatmulPlan plan(weights, tokens, epilogue, queue.tuning);
  if (!is_narrow(queue, plan)) {
    run_wide(queue, plan, x, workspace);
  } else if (weights.quantised()) {
    matmul_packed_narrow(queue, plan, x, {});
  } else {
    matmul_narrow(queue, plan, x);
  }
}

PartialSums residual_matmul(const Queue& queue, const Matrix& weights, const Bits16* x, int tokens,
                            const Epilogue& epilogue, const MatmulWorkspace& workspace) {
  auto* sums = reinterpret_cast<float*>(workspace.partials);
  MatmulPlan plan(weights, tokens, {.floats = sums, .stride = static_cast<size_t>(weights.rows)},
                  queue.tuning);
  if (queue.tuning.norm_adds == 0 || plan.splits == 1 || is_narrow(queue, plan) ||
      tokens > kMaxSplitTokens) {
    matmul(queue, weights, x, tokens, epilogue, workspace);
    return {};
  }
  plan.splits_apart = true;
  run_wide(queue, plan, x, workspace);
  return {sums, epilogue.bias, plan.splits, tokens, epilogue.multiplier};
}

void norm_matmul(const Queue& queue, const Matrix& weights, const NormInput& input, int tokens,
                 const Epilogue& epilogue, const MatmulWorkspace& workspace, Bits16* scratch) {
  if (try_fused_norm(queue, MatmulPlan(weights, tokens, epilogue, queue.tuning), input)) return;
  normalise(queue, input, tokens, weights.columns, weights.dtype, scratch);
  matmul(queue, weights, scratch, tokens, epilogue, workspace);
}

int expert_splits(int rows, int chosen) {
  const int blocks = chosen * ceil_div(rows, 16 * kWideTiles);
  int splits = 1;
  while (splits < kParts && blocks * splits < kEnoughBlocks) splits *= 2;
  return splits;
}

// Even a lone token takes the wide kernel, whose grid already has a block for each run of tokens.
// Its few experts are small, so there is no long stream for the narrow kernel to gain on.
void expert_matmul(const Queue& queue, const Matrix& weights, const ExpertInput& input, int splits,
                   const Epilogue& epilogue) {
  const Routing& routing = input.routing;
  MatmulPlan plan(weights, routing.places(), epilogue, queue.tuning);
  plan.splits = splits;
  plan.splits_apart = true;
  plan.even_out_blocks(routing.tokens, routing.most_runs() * splits);
  (weights.quantised() ? expert_matmul_packed_wide : expert_matmul_wide)(queue, plan, input);
}

}  // namespace cria::cuda
