#pragma once

// The matmuls that blocks are made of, each with what comes just before or after it.

#include <cstddef>

#include "engine/backend/cpu/weights.h"
#include "engine/backend/cpu/workspace.h"

namespace cria::cpu {

/// normalised[row] = norm(residual[token])
void normalise(const Workspace& workspace, const Loader::Norm& norm, size_t token, size_t row);

/// projected = linear(norm(residual)), as [tokens][width].
void project_normalised(const StepContext& context, const Loader::Norm& norm,
                        const Loader::Linear& linear, size_t width);

/// residual[token] = residual_gain * (residual[token] + multiplier * norm(normalised[token])). The
/// gain may be empty.
void add_normalised(const Workspace& workspace, size_t token, const Loader::Norm& norm,
                    float multiplier, Loader::Vector residual_gain);

/// Fills rows of `hidden` from those of `projected`, which start with the gate's if there is one.
struct Activate {
  Mlp::Activation activation;
  float multiplier;
  size_t width;

  void operator()(const StepContext& context, int rows) const;
};

/// The operation that ends a block: residual += multiplier * norm(linear(hidden)).
struct AddToResidual {
  Loader::Linear linear;
  Loader::Norm norm;  ///< It may have no gain, and is then left out.
  float multiplier = 1;
  Loader::Vector residual_gain;  ///< As in `add_normalised`, and only with a norm.

  void operator()(const StepContext& context) const;
};

}  // namespace cria::cpu
