#include "engine/backend/cuda/projection.h"

#include <algorithm>
#include <utility>

#include "engine/backend/cuda/sum_over_gpus.h"
#include "kernels/cuda/copy_weights.h"
#include "kernels/cuda/quantised/expand.h"

namespace cria::cuda {
namespace {

/// For many tokens a matmul reads its weights several times, which the bus should not have to
/// carry. Only a head can be too large for the room.
bool is_fetched_first(const StepContext& context, const StackedMatrix::Band& band, int tokens) {
  return band.on_host && tokens > kMostStreamedTokens &&
         band.bytes <= context.workspace.fetched.size();
}

/// A band's weights, and the queue for the kernel that reads them.
struct ReadyWeights {
  Matrix matrix;
  Queue queue;
};

/// `routing` is null for a dense matrix.
ReadyWeights make_ready(const StepContext& context, const StackedMatrix::Band& band, int tokens,
                        const Routing* routing = nullptr) {
  if (!is_fetched_first(context, band, tokens)) return {band.matrix, context.queue};
  std::byte* copy = context.workspace.fetched.data();
  copy_weights(context.queue, band.start(), band.bytes,
               routing != nullptr ? routing->rule.experts : 1,
               routing != nullptr ? routing->counts : nullptr, copy);
  return {band.at(copy), context.queue.unchained()};
}

/// The matrix, if one launch of our matmul takes all of it, with its input as it is.
const Matrix* single_matmul(const StepContext& context, const StackedMatrix& weight, int tokens) {
  const StackedMatrix::Band& band = weight.bands.front();
  const bool single = weight.bands.size() == 1 && band.column_order == nullptr &&
                      !context.uses_blas(tokens) && !is_fetched_first(context, band, tokens);
  return single ? &band.matrix : nullptr;
}

const Bits16* input_for(const StepContext& context, const StackedMatrix::Band& band,
                        const Bits16* x, int tokens, int inputs) {
  if (band.column_order == nullptr) return x;
  Bits16* gathered = context.workspace.gathered;
  gather_columns(context.queue, x, band.column_order, tokens, inputs, band.matrix.columns,
                 gathered);
  return gathered;
}

/// cuBLAS reads only 16 bits, so quantised weights are expanded for it, a slice at a time.
void multiply_by_blas(const StepContext& context, const ReadyWeights& ready, const Bits16* x,
                      int tokens, const Blas::Output& out) {
  const Matrix& weight = ready.matrix;
  if (!weight.quantised()) return context.blas->multiply(weight, x, tokens, out);
  const std::span<Bits16> room = context.workspace.expanded;
  const auto multiply = [&](int expanded_row, int row, int count) {
    const Bits16* data = &room[static_cast<size_t>(expanded_row) * weight.columns];
    Blas::Output its_rows = out;
    its_rows.data += row;
    context.blas->multiply({data, Dtype::f16, count, weight.columns}, x, tokens, its_rows);
  };
  // Slices are about equal, since a thin one would not fill the card.
  const int step = slice_step(weight);
  const int most = static_cast<int>(room.size() / weight.columns) / step * step;
  const int slice_rows = round_up(ceil_div(weight.rows, ceil_div(weight.rows, most)), step);
  const int distance = weight.packed.pair_distance;
  for (int first = 0; first < weight.rows; first += slice_rows) {
    const int count = std::min(slice_rows, weight.rows - first);
    expand(ready.queue, weight, first, count, room.data());
    if (round_up(count, 2 * kUnpaired) >= 2 * distance) {
      multiply(0, first, count);
    } else {
      multiply(0, first / 2, count / 2);
      multiply(count / 2, distance + first / 2, count / 2);
    }
  }
}

}  // namespace

Epilogue::Kind epilogue_for(Mlp::Activation activation) {
  if (activation == Mlp::Activation::gelu) return Epilogue::Kind::gelu;
  return activation == Mlp::Activation::geglu ? Epilogue::Kind::geglu : Epilogue::Kind::swiglu;
}

void project(const StepContext& context, const StackedMatrix& weight, const Bits16* x, int tokens,
             const Epilogue& epilogue) {
  const Workspace& workspace = context.workspace;
  const bool by_blas = context.uses_blas(tokens);
  // An epilogue that only stores or adds can be applied a band at a time, and by cuBLAS.
  const bool direct = (epilogue.floats != nullptr && epilogue.bias == nullptr) ||
                      (weight.bands.size() == 1 && !by_blas);
  Epilogue own =
      direct ? epilogue
             : Epilogue{.floats = workspace.products, .stride = static_cast<size_t>(weight.rows)};
  for (const StackedMatrix::Band& band : weight.bands) {
    const Bits16* input = input_for(context, band, x, tokens, weight.columns);
    const ReadyWeights ready = make_ready(context, band, tokens);
    if (by_blas) {
      multiply_by_blas(context, ready, input, tokens,
                       {own.floats, own.stride, own.kind == Epilogue::Kind::add, own.multiplier});
    } else {
      matmul(ready.queue, ready.matrix, input, tokens, own, workspace.matmul);
    }
    if (own.floats != nullptr) own.floats += band.matrix.rows;
  }
  if (!direct) apply_epilogue(context.queue, workspace.products, tokens, weight.rows, epilogue);
}

void project_experts(const StepContext& context, const StackedMatrix& weight,
                     const ExpertInput& input, int splits, const Epilogue& epilogue) {
  const Workspace& workspace = context.workspace;
  const Routing& routing = input.routing;
  const bool direct = weight.bands.size() == 1;
  Epilogue own =
      direct ? epilogue
             : Epilogue{.floats = workspace.products, .stride = static_cast<size_t>(weight.rows)};
  for (const StackedMatrix::Band& band : weight.bands) {
    ExpertInput its_input{routing, band.bytes, input.x, input.by_token};
    if (band.column_order != nullptr) {
      gather_places(context.queue, routing, input.x, input.by_token, band.column_order,
                    weight.columns, band.matrix.columns, workspace.gathered);
      its_input = {routing, band.bytes, workspace.gathered, /*by_token=*/false};
    }
    const auto [matrix, queue] = make_ready(context, band, routing.tokens, &routing);
    expert_matmul(queue, matrix, its_input, splits, own);
    if (!direct) own.floats += band.matrix.rows;
  }
  if (direct) return;
  apply_epilogue(context.queue, workspace.products, routing.places(), weight.rows, epilogue);
}

void project_normalised(StepContext& context, const Loader::Norm& norm, const StackedMatrix& weight,
                        Rows rows, const Epilogue& epilogue) {
  const Workspace& workspace = context.workspace;
  const NormInput input{.residual = workspace.residual,
                        .rows = rows.indices,
                        .gain = norm.gain,
                        .shift = norm.shift,
                        .epsilon = norm.epsilon,
                        .pending = std::exchange(context.pending, {})};
  if (const Matrix* whole = single_matmul(context, weight, rows.count)) {
    norm_matmul(context.queue, *whole, input, rows.count, epilogue, workspace.matmul,
                workspace.normalised);
  } else {
    normalise(context.queue, input, rows.count, weight.columns, context.dtype,
              workspace.normalised);
    project(context, weight, workspace.normalised, rows.count, epilogue);
  }
  context.resume_chaining();
}

void AddToResidual::operator()(StepContext& context) const {
  const Workspace& workspace = context.workspace;
  const int tokens = context.step.token_count;
  const int width = linear.weight.rows;
  const bool is_term = context.peers != nullptr && !is_on_every_gpu;
  if (norm.gain != nullptr) {
    project(context, linear.weight, workspace.hidden, tokens,
            {.floats = workspace.products, .stride = static_cast<size_t>(width)});
    if (is_term) sum_over_gpus(context, workspace.products, tokens, width);
    return add_normalised(context.queue,
                          {workspace.products, linear.bias, norm.gain, norm.epsilon, multiplier,
                           workspace.residual, residual_gain},
                          tokens, width);
  }
  const bool adds = !is_term || context.keeps_residual();
  const Epilogue epilogue{.kind = adds ? Epilogue::Kind::add : Epilogue::Kind::store,
                          .bias = adds ? linear.bias : nullptr,
                          .floats = workspace.residual,
                          .stride = static_cast<size_t>(width),
                          .multiplier = multiplier};
  if (is_term) {
    project(context, linear.weight, workspace.hidden, tokens, epilogue);
    return sum_over_gpus(context, workspace.residual, tokens, width);
  }
  const Matrix* whole = single_matmul(context, linear.weight, tokens);
  if (whole == nullptr) {
    return project(context, linear.weight, workspace.hidden, tokens, epilogue);
  }
  context.pending =
      residual_matmul(context.queue, *whole, workspace.hidden, tokens, epilogue, workspace.matmul);
}

}  // namespace cria::cuda
