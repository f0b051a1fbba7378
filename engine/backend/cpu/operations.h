#pragma once

#include <vector>

#include "engine/backend/backend.h"
#include "engine/backend/cpu/weights.h"
#include "engine/model/model.h"
#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/buffer.h"
#include "kernels/cpu/thread_pool.h"

namespace cria::cpu {

/// The operations of `Model::forward` on the CPU, with the activations and the cache.
class Operations {
 public:
  using Matrix = Weights::Matrix;
  using Vector = Weights::Vector;
  using Linear = cria::Linear<Weights>;
  using Norm = cria::Norm<Weights>;

  Operations(const ModelConfig& config, const Capacity& capacity, ThreadPool& pool);

  /// About what the activations and logits take when a step is as large as it can be.
  static size_t working_bytes(const ModelConfig& config, const Capacity& capacity);

  /// Copies the step's pages. `step` must outlive the forward pass.
  void begin(const Step& step);

  void embed(const Matrix& embedding, const Matrix* positions);
  void project_qkv(int layer, const Norm& norm, const Linear& qkv, Vector query_gain,
                   Vector key_gain);
  void attend(int layer);
  void add_projection(const Linear& linear);
  void project_activated(const Norm& norm, const Linear& linear);
  void project_logits(const Norm& norm, const Matrix& lm_head);

  /// Points `batch` at the logits, the history and the slots.
  void expose(SampleBatch& batch) const;

 private:
  [[nodiscard]] int tokens() const { return static_cast<int>(step_->tokens.size()); }
  [[nodiscard]] LayerCache cache_of(int layer) const;
  void copy_page(const PageCopy& copy) const;
  void normalise(const Norm& norm, size_t token, size_t to_row) const;
  void normalise_heads(Vector gain, int count, float* heads) const;
  void project_normalised(const Norm& norm, const Linear& linear, size_t width);

  ModelConfig config_;
  ThreadPool& pool_;
  std::vector<float> frequencies_;
  size_t layer_size_;
  size_t logit_stride_;

  Buffer<Bits16> cache_;         // [layer][keys, values][pages...]
  Buffer<int32_t> history_;      // [cache indices]
  Buffer<int32_t> slot_tokens_;  // [slots]

  const Step* step_ = nullptr;
  std::vector<AttentionTask> attention_tasks_;
  // One row for each token of the step.
  Buffer<int32_t> cache_indices_;
  Buffer<float> rotations_;
  Buffer<float> residual_;
  Buffer<float> normalised_;
  Buffer<float> projected_;
  Buffer<float> hidden_;
  Buffer<float> logits_;  // [logit rows][logit_stride_]
};

}  // namespace cria::cpu
