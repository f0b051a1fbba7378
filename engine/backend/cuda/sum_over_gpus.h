#pragma once

#include "engine/backend/cuda/step_context.h"

namespace cria::cuda {

/// Replaces `values`, [rows][width], by their sums over all the GPUs, which then have the same
/// bits.
void sum_over_gpus(StepContext& context, float* values, int rows, int width);

}  // namespace cria::cuda
