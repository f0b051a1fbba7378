#pragma once

#include "engine/backend/cuda/blas.h"
#include "engine/backend/cuda/data_types.h"
#include "engine/backend/cuda/step_packer.h"
#include "engine/backend/cuda/workspace.h"
#include "kernels/cuda/attention/copy_pages.h"

namespace cria::cuda {

/// What an operation of the forward pass launches its kernels with.
struct StepContext {
  const DeviceStep& step;
  Queue queue;
  DataTypes types;
  const Workspace& workspace;
  const KvCache& cache;
  const std::vector<AttentionSetup>& attention;
  const Blas* blas;  ///< Null if every matmul is our own.
  /// What the last block's matmul left for the next norm to add to the residual stream.
  PartialSums pending;

  [[nodiscard]] bool uses_blas(int tokens) const {
    return blas != nullptr && tokens > queue.tuning.most_own_tokens(!workspace.expanded.empty());
  }
};

}  // namespace cria::cuda
