#include "engine/backend/cpu/operations.h"

#include <algorithm>

#include "engine/model/rope.h"
#include "kernels/cpu/rms_norm.h"
#include "kernels/cpu/rope.h"
#include "kernels/cpu/swiglu.h"

namespace cria::cpu {
namespace {

size_t projected_width(const ModelConfig& config) {
  return std::max(config.attention.qkv_width(), 2 * config.intermediate_size);
}

size_t hidden_width(const ModelConfig& config) {
  return std::max(config.attention.q_width(), config.intermediate_size);
}

}  // namespace

Operations::Operations(const ModelConfig& config, const Capacity& capacity, ThreadPool& pool)
    : config_(config),
      pool_(pool),
      frequencies_(rope_frequencies(config.rope, config.attention.head_dim)),
      layer_size_(capacity.pages * config.attention.page_size()),
      logit_stride_(round_up(config.vocab_size, 16)),
      cache_(2 * layer_size_ * config.layers),
      history_(static_cast<size_t>(capacity.pages) * kPageTokens),
      slot_tokens_(capacity.sequences),
      cache_slots_(capacity.step_tokens),
      rotations_(cache_slots_.size() * config.attention.head_dim),
      residual_(cache_slots_.size() * config.hidden_size),
      normalised_(residual_.size()),
      projected_(cache_slots_.size() * projected_width(config)),
      hidden_(cache_slots_.size() * hidden_width(config)),
      logits_(capacity.logit_rows * logit_stride_) {}

size_t Operations::working_bytes(const ModelConfig& config, const Capacity& capacity) {
  const size_t per_token = 2 * config.hidden_size + projected_width(config) + hidden_width(config);
  return sizeof(float) *
         (capacity.step_tokens * per_token + size_t{2} * capacity.logit_rows * config.vocab_size);
}

LayerCache Operations::cache_of(int layer) const {
  Bits16* keys = cache_.data() + 2 * layer_size_ * layer;
  return {config_.attention, keys, keys + layer_size_};
}

void Operations::copy_page(const PageCopy& copy) const {
  const size_t size = config_.attention.page_size();
  for (int half = 0; half < 2 * config_.layers; ++half) {
    Bits16* pages = cache_.data() + half * layer_size_;
    std::copy_n(pages + copy.from * size, size, pages + copy.to * size);
  }
  std::copy_n(&history_[copy.from * kPageTokens], kPageTokens, &history_[copy.to * kPageTokens]);
}

void Operations::begin(const Step& step) {
  step_ = &step;
  for (const PageCopy& copy : step.copies) copy_page(copy);
  plan_attention(step.sequences, config_.attention, pool_.size(), attention_tasks_);
}

void Operations::embed(const Matrix& embedding) {
  const cpu::Matrix& table = embedding.front();
  const size_t width = config_.hidden_size;
  for (const SequenceSpan& sequence : step_->sequences) {
    for (int i = 0; i < sequence.token_count; ++i) {
      const size_t row = sequence.first_token + i;
      const int position = sequence.position + i;
      const int32_t token = resolve_token(step_->tokens[row], slot_tokens_.data());
      cache_slots_[row] = cache_slot(&step_->pages[sequence.first_page], position);
      history_[cache_slots_[row]] = token;
      rope_rotation(frequencies_, position, &rotations_[row * config_.attention.head_dim]);
      std::transform(table.data + token * width, table.data + (token + 1) * width,
                     &residual_[row * width],
                     [&](Bits16 bits) { return widen(bits, table.dtype); });
    }
  }
}

void Operations::project_normalised(const Vector& gain, const Matrix& matrix, size_t width) {
  pool_.run(tokens(), [&](size_t row) {
    rms_norm(&residual_[row * gain.size()], gain.data(), config_.hidden_size, config_.norm_epsilon,
             &normalised_[row * gain.size()]);
  });
  matmul(pool_, matrix, normalised_.data(), tokens(), {projected_.data(), width});
}

void Operations::project_qkv(int layer, const Vector& gain, const Matrix& qkv) {
  const HeadShape& shape = config_.attention;
  project_normalised(gain, qkv, shape.qkv_width());
  const LayerCache cache = cache_of(layer);
  // A page's keys are interleaved by token, so neighbouring tokens go to one thread.
  pool_.run(ceil_div(tokens(), kPageTokens), [&](int run) {
    const size_t end = std::min((run + 1) * kPageTokens, tokens());
    for (size_t row = static_cast<size_t>(run) * kPageTokens; row < end; ++row) {
      float* queries = &projected_[row * shape.qkv_width()];
      rope(&rotations_[row * shape.head_dim], shape.heads + shape.kv_heads, shape.head_dim,
           queries);
      const float* keys = queries + shape.q_width();
      cache.write(cache_slots_[row], keys, keys + shape.kv_width());
    }
  });
}

void Operations::attend(int layer) {
  attention(pool_, attention_tasks_,
            {.cache = cache_of(layer),
             .pages = step_->pages.data(),
             .queries = projected_.data(),
             .query_stride = static_cast<size_t>(config_.attention.qkv_width()),
             .out = hidden_.data()});
}

void Operations::add_projection(const Matrix& matrix) {
  matmul(pool_, matrix, hidden_.data(), tokens(),
         {residual_.data(), static_cast<size_t>(config_.hidden_size), /*accumulate=*/true});
}

void Operations::project_gated(const Vector& gain, const Matrix& gate_up) {
  const size_t width = config_.intermediate_size;
  project_normalised(gain, gate_up, 2 * width);
  pool_.run(tokens(), [&](size_t row) {
    const float* gate = &projected_[row * 2 * width];
    swiglu(gate, gate + width, config_.intermediate_size, &hidden_[row * width]);
  });
}

void Operations::project_logits(const Vector& gain, const Matrix& lm_head) {
  const auto rows = static_cast<int>(step_->logit_tokens.size());
  if (rows == 0) return;
  pool_.run(rows, [&](size_t row) {
    rms_norm(&residual_[step_->logit_tokens[row] * gain.size()], gain.data(), config_.hidden_size,
             config_.norm_epsilon, &normalised_[row * gain.size()]);
  });
  matmul(pool_, lm_head, normalised_.data(), rows, {logits_.data(), logit_stride_});
}

void Operations::expose(SampleBatch& batch) const {
  batch.logits = logits_.data();
  batch.stride = logit_stride_;
  batch.history = history_.data();
  batch.slot_tokens = slot_tokens_.data();
}

}  // namespace cria::cpu
