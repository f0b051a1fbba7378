#include "engine/backend/cuda/projection.h"

#include <utility>

namespace cria::cuda {
namespace {

void project_by_blas(const StepContext& context, const Matrix& weight, const Bits16* x, int tokens,
                     const Epilogue& epilogue) {
  if (epilogue.floats != nullptr && epilogue.bias == nullptr) {
    return context.blas->multiply(weight, x, tokens,
                                  {.data = epilogue.floats,
                                   .stride = epilogue.stride,
                                   .accumulate = epilogue.kind == Epilogue::Kind::add,
                                   .multiplier = epilogue.multiplier});
  }
  float* products = context.workspace.products;
  context.blas->multiply(weight, x, tokens, {products, static_cast<size_t>(weight.rows)});
  apply_epilogue(context.queue, products, tokens, weight.rows, epilogue);
}

}  // namespace

void project_normalised(StepContext& context, const Loader::Norm& norm, const Matrix& weight,
                        Rows rows, const Epilogue& epilogue) {
  const Workspace& workspace = context.workspace;
  const NormInput input{.residual = workspace.residual,
                        .rows = rows.indices,
                        .gain = norm.gain,
                        .shift = norm.shift,
                        .epsilon = norm.epsilon,
                        .pending = std::exchange(context.pending, {})};
  if (!context.uses_blas(rows.count)) {
    return norm_matmul(context.queue, weight, input, rows.count, epilogue, workspace.matmul,
                       workspace.normalised);
  }
  normalise(context.queue, input, rows.count, weight.columns, context.types.activations,
            workspace.normalised);
  project_by_blas(context, weight, workspace.normalised, rows.count, epilogue);
}

void AddToResidual::operator()(StepContext& context) const {
  const Workspace& workspace = context.workspace;
  const int tokens = context.step.token_count;
  const Epilogue epilogue{.kind = Epilogue::Kind::add,
                          .bias = linear.bias,
                          .floats = workspace.residual,
                          .stride = static_cast<size_t>(linear.weight.rows),
                          .multiplier = multiplier};
  if (context.uses_blas(tokens)) {
    return project_by_blas(context, linear.weight, workspace.hidden, tokens, epilogue);
  }
  context.pending = residual_matmul(context.queue, linear.weight, workspace.hidden, tokens,
                                    epilogue, workspace.matmul);
}

}  // namespace cria::cuda
