#pragma once

#include "engine/backend/cuda/blas.h"
#include "engine/backend/cuda/step_packer.h"
#include "engine/backend/cuda/weights.h"
#include "engine/backend/cuda/workspace.h"
#include "engine/model/model.h"
#include "kernels/cuda/attention/kv_cache.h"

namespace cria::cuda {

/// The operations of `Model::forward` for one step, each as kernel launches on the queue.
class Operations {
 public:
  /// Without `blas`, every matmul is our own.
  Operations(const Queue& queue, const ModelConfig& config, Dtype dtype, const Workspace& workspace,
             const KvCache& cache, const Blas* blas, const DeviceStep& step);

  void embed(const Matrix& embedding, const Matrix* positions) const;
  void project_qkv(int layer, const Norm<Weights>& norm, const Linear<Weights>& qkv,
                   const float* query_gain, const float* key_gain);
  void attend(int layer) const;
  void add_projection(const Linear<Weights>& linear);
  void project_activated(const Norm<Weights>& norm, const Linear<Weights>& up);
  void project_logits(const Norm<Weights>& norm, const Matrix& lm_head);

  void sample() const;

 private:
  [[nodiscard]] bool uses_blas(int tokens) const;
  void project_by_blas(const Matrix& matrix, const Bits16* x, int tokens,
                       const Epilogue& epilogue) const;
  void project_normalised(const Matrix& matrix, const Norm<Weights>& norm, const int32_t* rows,
                          int tokens, const Epilogue& epilogue);

  Queue queue_;
  const ModelConfig& config_;
  Dtype dtype_;
  const Workspace& workspace_;
  const KvCache& cache_;
  const Blas* blas_;
  const DeviceStep& step_;
  PartialSums pending_;  // what the last projection left for the next norm to add
};

}  // namespace cria::cuda
