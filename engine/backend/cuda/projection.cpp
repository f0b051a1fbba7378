#include "engine/backend/cuda/projection.h"

#include <algorithm>
#include <utility>

#include "kernels/cuda/quantised/expand.h"

namespace cria::cuda {
namespace {

/// The matrix, if one launch of our matmul takes all of it, with its input as it is.
const Matrix* single_matmul(const StepContext& context, const StackedMatrix& weight, int tokens) {
  const StackedMatrix::Band& band = weight.bands.front();
  const bool single =
      weight.bands.size() == 1 && band.column_order == nullptr && !context.uses_blas(tokens);
  return single ? &band.matrix : nullptr;
}

const Bits16* input_for(const StepContext& context, const StackedMatrix::Band& band,
                        const Bits16* x, int tokens) {
  if (band.column_order == nullptr) return x;
  Bits16* gathered = context.workspace.gathered;
  gather_columns(context.queue, x, band.column_order, tokens, band.matrix.columns, gathered);
  return gathered;
}

/// cuBLAS reads only 16 bits, so quantised weights are expanded for it, a slice at a time.
void multiply_by_blas(const StepContext& context, const Matrix& weight, const Bits16* x, int tokens,
                      const Blas::Output& out) {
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
    expand(context.queue, weight, first, count, room.data());
    if (round_up(count, 2 * kUnpaired) >= 2 * distance) {
      multiply(0, first, count);
    } else {
      multiply(0, first / 2, count / 2);
      multiply(count / 2, distance + first / 2, count / 2);
    }
  }
}

/// Takes any matrix, in as many launches as it needs.
void project_in_bands(const StepContext& context, const StackedMatrix& weight, const Bits16* x,
                      int tokens, const Epilogue& epilogue) {
  const Workspace& workspace = context.workspace;
  const bool by_blas = context.uses_blas(tokens);
  // An epilogue that only stores or adds can be applied a band at a time, and by cuBLAS.
  const bool direct = (epilogue.floats != nullptr && epilogue.bias == nullptr) ||
                      (weight.bands.size() == 1 && !by_blas);
  Epilogue own =
      direct ? epilogue
             : Epilogue{.floats = workspace.products, .stride = static_cast<size_t>(weight.rows)};
  for (const StackedMatrix::Band& band : weight.bands) {
    const Bits16* input = input_for(context, band, x, tokens);
    if (by_blas) {
      multiply_by_blas(context, band.matrix, input, tokens,
                       {own.floats, own.stride, own.kind == Epilogue::Kind::add, own.multiplier});
    } else {
      matmul(context.queue, band.matrix, input, tokens, own, workspace.matmul);
    }
    if (own.floats != nullptr) own.floats += band.matrix.rows;
  }
  if (!direct) apply_epilogue(context.queue, workspace.products, tokens, weight.rows, epilogue);
}

}  // namespace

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
    return norm_matmul(context.queue, *whole, input, rows.count, epilogue, workspace.matmul,
                       workspace.normalised);
  }
  normalise(context.queue, input, rows.count, weight.columns, context.types.activations,
            workspace.normalised);
  project_in_bands(context, weight, workspace.normalised, rows.count, epilogue);
}

void AddToResidual::operator()(StepContext& context) const {
  const Workspace& workspace = context.workspace;
  const int tokens = context.step.token_count;
  if (norm.gain != nullptr) {
    const int width = linear.weight.rows;
    project_in_bands(context, linear.weight, workspace.hidden, tokens,
                     {.floats = workspace.products, .stride = static_cast<size_t>(width)});
    return add_normalised(
        context.queue,
        {workspace.products, linear.bias, norm.gain, norm.epsilon, multiplier, workspace.residual},
        tokens, width);
  }
  const Epilogue epilogue{.kind = Epilogue::Kind::add,
                          .bias = linear.bias,
                          .floats = workspace.residual,
                          .stride = static_cast<size_t>(linear.weight.rows),
                          .multiplier = multiplier};
  const Matrix* whole = single_matmul(context, linear.weight, tokens);
  if (whole == nullptr) {
    return project_in_bands(context, linear.weight, workspace.hidden, tokens, epilogue);
  }
  context.pending =
      residual_matmul(context.queue, *whole, workspace.hidden, tokens, epilogue, workspace.matmul);
}

}  // namespace cria::cuda
