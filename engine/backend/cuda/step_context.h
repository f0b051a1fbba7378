#pragma once

#include "engine/backend/cuda/blas.h"
#include "engine/backend/cuda/group/peers.h"
#include "engine/backend/cuda/step_packer.h"
#include "engine/backend/cuda/workspace.h"
#include "kernels/cuda/attention/copy_pages.h"

namespace cria::cuda {

/// What an operation of the forward pass launches its kernels with.
struct StepContext {
  const DeviceStep& step;
  Queue queue;
  Dtype dtype;  ///< Of a matmul's input and of 16-bit weights, which tensor cores take alike.
  const Workspace& workspace;
  const KvCache& cache;
  const std::vector<AttentionSetup>& attention;
  const Blas* blas;    ///< Null if every matmul is our own.
  const Peers* peers;  ///< Null if this GPU has the whole model.
  bool may_chain = queue.chained;
  /// What the last block's matmul left for the next norm to add to the residual stream.
  PartialSums pending;

  /// On several GPUs a block ends by summing their residual streams. The first adds its term to the
  /// stream, and the others replace theirs by their terms, so that the sum needs no launch after
  /// it.
  [[nodiscard]] bool keeps_residual() const { return peers == nullptr || peers->rank == 0; }

  /// Once one of our own kernels has come after another library's.
  void resume_chaining() { queue.chained = may_chain; }

  [[nodiscard]] bool uses_blas(int tokens) const {
    return blas != nullptr && tokens > queue.tuning.most_own_tokens(!workspace.expanded.empty());
  }
};

}  // namespace cria::cuda
