#include "engine/backend/cuda/operations.h"

#include <utility>

namespace cria::cuda {

Operations::Operations(const Queue& queue, const ModelConfig& config, Dtype dtype,
                       const Workspace& workspace, const KvCache& cache, const Blas* blas,
                       const DeviceStep& step)
    : queue_(queue),
      config_(config),
      dtype_(dtype),
      workspace_(workspace),
      cache_(cache),
      blas_(blas),
      step_(step) {
  // A chain needs every kernel in it to wait, which cuBLAS does not promise.
  if (uses_blas(step.token_count)) queue_.chained = false;
}

bool Operations::uses_blas(int tokens) const {
  return blas_ != nullptr && tokens > queue_.tuning.own_tokens;
}

void Operations::project_by_blas(const Matrix& matrix, const Bits16* x, int tokens,
                                 const Epilogue& epilogue) const {
  if (epilogue.floats != nullptr && epilogue.bias == nullptr) {
    return blas_->multiply(matrix, x, tokens, epilogue.floats, epilogue.stride,
                           epilogue.kind == Epilogue::Kind::add);
  }
  blas_->multiply(matrix, x, tokens, workspace_.products, matrix.rows, /*accumulate=*/false);
  apply_epilogue(queue_, workspace_.products, tokens, matrix.rows, dtype_, epilogue);
}

void Operations::project_normalised(const Matrix& matrix, const Norm<Weights>& norm,
                                    const int32_t* rows, int tokens, const Epilogue& epilogue) {
  const NormInput input{
      workspace_.residual,        rows, norm.gain, norm.shift, config_.norm_epsilon,
      std::exchange(pending_, {})};
  if (!uses_blas(tokens)) {
    return norm_matmul(queue_, matrix, input, tokens, epilogue, workspace_.matmul,
                       workspace_.normalised);
  }
  normalise(queue_, input, tokens, matrix.columns, dtype_, workspace_.normalised);
  project_by_blas(matrix, workspace_.normalised, tokens, epilogue);
}

void Operations::embed(const Matrix& embedding, const Matrix* positions) const {
  // Starts the chain, so that every later kernel may read the step before its own wait.
  cuda::embed(queue_.unchained(),
              {.table = embedding.data,
               .positions = positions != nullptr ? positions->data : nullptr,
               .dtype = dtype_,
               .width = embedding.columns,
               .tokens = step_.tokens,
               .token_count = step_.token_count,
               .slot_tokens = workspace_.sampler.batch.slot_tokens,
               .frequencies = workspace_.frequencies,
               .frequency_count = config_.attention.head_dim / 2,
               .rotation_scale = static_cast<float>(config_.rope.attention_factor),
               .residual = workspace_.residual,
               .rotations = workspace_.rotations,
               .history = cache_.history});
}

void Operations::project_qkv(int layer, const Norm<Weights>& norm, const Linear<Weights>& qkv,
                             const float* query_gain, const float* key_gain) {
  const Epilogue epilogue{.kind = Epilogue::Kind::qkv,
                          .bias = qkv.bias,
                          .halves = workspace_.queries,
                          .stride = static_cast<size_t>(config_.attention.q_width()),
                          .cache = cache_.layer(layer),
                          .tokens = step_.tokens,
                          .rotations = workspace_.rotations};
  if (query_gain == nullptr) {
    return project_normalised(qkv.weight, norm, nullptr, step_.token_count, epilogue);
  }
  project_normalised(
      qkv.weight, norm, nullptr, step_.token_count,
      {.floats = workspace_.products, .stride = static_cast<size_t>(qkv.weight.rows)});
  apply_head_norms(queue_, workspace_.products, step_.token_count, dtype_,
                   {query_gain, key_gain, config_.norm_epsilon}, epilogue);
}

void Operations::attend(int layer) const {
  AttentionArguments arguments{cache_.layer(layer), dtype_, workspace_.queries, workspace_.hidden};
  if (config_.window(layer) > 0) arguments.window = config_.window(layer);
  if (step_.most_chunks > 0) {
    DecodeWork work = workspace_.decode;
    work.chunks = step_.chunks;
    work.count = step_.chunk_count;
    work.most = step_.most_chunks;
    decode_attention(queue_, arguments, work);
  }
  if (step_.tile_count > 0) {
    prefill_attention(queue_, arguments, step_.tiles, step_.tile_count, step_.pages);
  }
}

void Operations::add_projection(const Linear<Weights>& linear) {
  const int tokens = step_.token_count;
  const Epilogue epilogue{.kind = Epilogue::Kind::add,
                          .bias = linear.bias,
                          .floats = workspace_.residual,
                          .stride = static_cast<size_t>(config_.hidden_size)};
  if (uses_blas(tokens)) return project_by_blas(linear.weight, workspace_.hidden, tokens, epilogue);
  pending_ = residual_matmul(queue_, linear.weight, workspace_.hidden, tokens, epilogue,
                             workspace_.matmul);
}

void Operations::project_activated(const Norm<Weights>& norm, const Linear<Weights>& up) {
  const bool gated = config_.activation == ModelConfig::Activation::swiglu;
  project_normalised(up.weight, norm, nullptr, step_.token_count,
                     {.kind = gated ? Epilogue::Kind::swiglu : Epilogue::Kind::gelu,
                      .bias = up.bias,
                      .halves = workspace_.hidden,
                      .stride = static_cast<size_t>(config_.intermediate_size)});
}

void Operations::project_logits(const Norm<Weights>& norm, const Matrix& lm_head) {
  if (step_.row_count == 0) return;
  project_normalised(lm_head, norm, step_.logit_tokens, step_.row_count,
                     {.kind = Epilogue::Kind::store,
                      .floats = workspace_.sampler.logits,
                      .stride = workspace_.sampler.batch.stride});
}

void Operations::sample() const {
  if (step_.row_count == 0) return;
  SampleBatch batch = workspace_.sampler.batch;
  batch.rows = step_.rows;
  batch.row_count = step_.row_count;
  batch.biases = step_.biases;
  batch.pages = step_.pages;
  batch.history = cache_.history;
  cuda::sample(queue_, batch, workspace_.sampler.workspace, step_.plan);
}

}  // namespace cria::cuda
