#include "engine/backend/cpu/projection.h"

#include "kernels/cpu/activation.h"
#include "kernels/cpu/norm.h"

namespace cria::cpu {

void normalise(const Workspace& workspace, const Loader::Norm& norm, size_t token, size_t row) {
  const auto width = static_cast<int>(workspace.hidden_size);
  const float* x = &workspace.residual[token * width];
  float* out = &workspace.normalised[row * width];
  if (norm.shift.empty()) return rms_norm(x, norm.gain.data(), width, norm.epsilon, out);
  layer_norm(x, norm.gain.data(), norm.shift.data(), width, norm.epsilon, out);
}

void project_normalised(const StepContext& context, const Loader::Norm& norm,
                        const Loader::Linear& linear, size_t width) {
  const Workspace& workspace = context.workspace;
  context.pool.run(context.tokens(), [&](size_t row) { normalise(workspace, norm, row, row); });
  matmul(context.pool, linear.weight, context.input(workspace.normalised, context.tokens()),
         {.data = workspace.projected.data(), .stride = width, .bias = linear.bias.data()});
}

void add_normalised(const Workspace& workspace, size_t token, const Loader::Norm& norm,
                    float multiplier, Loader::Vector residual_gain) {
  const size_t width = workspace.hidden_size;
  float* output = &workspace.normalised[token * width];
  const std::span residual(&workspace.residual[token * width], width);
  rms_norm(output, norm.gain.data(), static_cast<int>(width), norm.epsilon, output);
  add_multiple(output, multiplier, width, residual.data());
  if (residual_gain.empty()) return;
  const float gain = residual_gain.front();
  for (float& value : residual) value *= gain;
}

void Activate::operator()(const StepContext& context, int rows) const {
  const size_t stride = activation == Mlp::Activation::gelu ? width : 2 * width;
  const auto size = static_cast<int>(width);
  context.pool.run(rows, [&](size_t row) {
    const float* x = &context.workspace.projected[row * stride];
    float* out = &context.workspace.hidden[row * width];
    switch (activation) {
      case Mlp::Activation::swiglu:
        return swiglu(x, x + width, size, out);
      case Mlp::Activation::geglu:
        return geglu(x, x + width, size, multiplier, out);
      case Mlp::Activation::gelu:
        return gelu(x, size, out);
    }
  });
}

void AddToResidual::operator()(const StepContext& context) const {
  const Workspace& workspace = context.workspace;
  const size_t width = workspace.hidden_size;
  const MatmulInput input = context.input(workspace.hidden, context.tokens());
  if (norm.gain.empty()) {
    return matmul(context.pool, linear.weight, input,
                  {.data = workspace.residual.data(),
                   .stride = width,
                   .accumulate = true,
                   .bias = linear.bias.data(),
                   .multiplier = multiplier});
  }
  matmul(context.pool, linear.weight, input,
         {.data = workspace.normalised.data(), .stride = width, .bias = linear.bias.data()});
  context.pool.run(context.tokens(), [&](size_t token) {
    add_normalised(workspace, token, norm, multiplier, residual_gain);
  });
}

}  // namespace cria::cpu
