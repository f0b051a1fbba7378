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

/// The operation that ends a block: residual += multiplier * norm(linear(hidden)).
struct AddToResidual {
  Loader::Linear linear;
  Loader::Norm norm;  ///< It may have no gain, and is then left out.
  float multiplier;

  void operator()(const StepContext& context) const;
};

}  // namespace cria::cpu
