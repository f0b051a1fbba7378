#include "engine/backend/cpu/operations.h"

#include <algorithm>

#include "engine/model/rope.h"
#include "kernels/cpu/activation.h"
#include "kernels/cpu/attention/rope.h"
#include "kernels/cpu/norm.h"

namespace cria::cpu {
namespace {

bool is_gated(const ModelConfig& config) {
  return config.activation == ModelConfig::Activation::swiglu;
}

int up_width(const ModelConfig& config) {
  return (is_gated(config) ? 2 : 1) * config.intermediate_size;
}

size_t projected_width(const ModelConfig& config) {
  return std::max(config.attention.qkv_width(), up_width(config));
}

size_t hidden_width(const ModelConfig& config) {
  return std::max(config.attention.q_width(), config.intermediate_size);
}

float element(const cpu::Matrix& table, size_t row, size_t column) {
  return widen(table.data[row * table.columns + column], table.dtype);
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
      cache_indices_(capacity.step_tokens),
      rotations_(cache_indices_.size() * config.attention.head_dim),
      residual_(cache_indices_.size() * config.hidden_size),
      normalised_(residual_.size()),
      projected_(cache_indices_.size() * projected_width(config)),
      hidden_(cache_indices_.size() * hidden_width(config)),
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

void Operations::embed(const Matrix& embedding, const Matrix* positions) {
  const size_t width = config_.hidden_size;
  for (const SequenceSpan& sequence : step_->sequences) {
    for (int i = 0; i < sequence.token_count; ++i) {
      const size_t row = sequence.first_token + i;
      const int position = sequence.position + i;
      const int32_t token = resolve_token(step_->tokens[row], slot_tokens_.data());
      cache_indices_[row] = cache_index(&step_->pages[sequence.first_page], position);
      history_[cache_indices_[row]] = token;
      float* state = &residual_[row * width];
      for (size_t k = 0; k < width; ++k) state[k] = element(embedding.front(), token, k);
      if (positions != nullptr) {
        for (size_t k = 0; k < width; ++k) state[k] += element(positions->front(), position, k);
      } else {
        rope_rotation(frequencies_, static_cast<float>(config_.rope.attention_factor), position,
                      &rotations_[row * config_.attention.head_dim]);
      }
    }
  }
}

void Operations::normalise(const Norm& norm, size_t token, size_t to_row) const {
  const int width = config_.hidden_size;
  const float* x = &residual_[token * width];
  float* out = &normalised_[to_row * width];
  if (config_.norm == ModelConfig::Norm::layer) {
    layer_norm(x, norm.gain.data(), norm.shift.data(), width, config_.norm_epsilon, out);
  } else {
    rms_norm(x, norm.gain.data(), width, config_.norm_epsilon, out);
  }
}

void Operations::normalise_heads(Vector gain, int count, float* heads) const {
  const int size = config_.attention.head_dim;
  for (float* head = heads; head != heads + count * size; head += size) {
    rms_norm(head, gain.data(), size, config_.norm_epsilon, head);
  }
}

void Operations::project_normalised(const Norm& norm, const Linear& linear, size_t width) {
  pool_.run(tokens(), [&](size_t row) { normalise(norm, row, row); });
  matmul(pool_, linear.weight, normalised_.data(), tokens(),
         {.data = projected_.data(), .stride = width, .bias = linear.bias.data()});
}

void Operations::project_qkv(int layer, const Norm& norm, const Linear& qkv, Vector query_gain,
                             Vector key_gain) {
  const HeadShape& shape = config_.attention;
  project_normalised(norm, qkv, shape.qkv_width());
  const LayerCache cache = cache_of(layer);
  // A page's keys are interleaved by token, so neighbouring tokens go to one thread.
  pool_.run(ceil_div(tokens(), kPageTokens), [&](int run) {
    const size_t end = std::min((run + 1) * kPageTokens, tokens());
    for (size_t row = static_cast<size_t>(run) * kPageTokens; row < end; ++row) {
      float* queries = &projected_[row * shape.qkv_width()];
      float* keys = queries + shape.q_width();
      if (config_.head_norms) {
        normalise_heads(query_gain, shape.heads, queries);
        normalise_heads(key_gain, shape.kv_heads, keys);
      }
      if (!config_.learned_positions) {
        rope(&rotations_[row * shape.head_dim], shape.heads + shape.kv_heads, shape.head_dim,
             queries);
      }
      cache.write(cache_indices_[row], keys, keys + shape.kv_width());
    }
  });
}

void Operations::attend(int layer) {
  attention(pool_, attention_tasks_,
            {.cache = cache_of(layer),
             .pages = step_->pages.data(),
             .queries = projected_.data(),
             .query_stride = static_cast<size_t>(config_.attention.qkv_width()),
             .out = hidden_.data(),
             .window = config_.window(layer)});
}

void Operations::add_projection(const Linear& linear) {
  matmul(pool_, linear.weight, hidden_.data(), tokens(),
         {.data = residual_.data(),
          .stride = static_cast<size_t>(config_.hidden_size),
          .accumulate = true,
          .bias = linear.bias.data()});
}

void Operations::project_activated(const Norm& norm, const Linear& linear) {
  const int width = config_.intermediate_size;
  project_normalised(norm, linear, up_width(config_));
  pool_.run(tokens(), [&](size_t row) {
    const float* x = &projected_[row * up_width(config_)];
    if (is_gated(config_)) {
      swiglu(x, x + width, width, &hidden_[row * width]);
    } else {
      gelu(x, width, &hidden_[row * width]);
    }
  });
}

void Operations::project_logits(const Norm& norm, const Matrix& lm_head) {
  const auto rows = static_cast<int>(step_->logit_tokens.size());
  if (rows == 0) return;
  pool_.run(rows, [&](size_t row) { normalise(norm, step_->logit_tokens[row], row); });
  matmul(pool_, lm_head, normalised_.data(), rows, {logits_.data(), logit_stride_});
}

void Operations::expose(SampleBatch& batch) const {
  batch.logits = logits_.data();
  batch.stride = logit_stride_;
  batch.history = history_.data();
  batch.slot_tokens = slot_tokens_.data();
}

}  // namespace cria::cpu
