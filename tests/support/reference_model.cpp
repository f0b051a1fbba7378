#include "tests/support/reference_model.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace cria::testing {
namespace {

using Stored = TinyModel::Stored;
using Rounding = std::optional<Dtype>;

Doubles rounded(Doubles x, Rounding dtype) {
  if (!dtype) return x;
  for (double& value : x) value = widen(narrow(static_cast<float>(value), *dtype), *dtype);
  return x;
}

Doubles multiply(const Stored& matrix, const Doubles& input, Rounding dtype) {
  const Doubles x = rounded(input, dtype);
  Doubles y(matrix.rows);
  for (size_t row = 0; row < y.size(); ++row) {
    y[row] = std::inner_product(x.begin(), x.end(), &matrix.values[row * x.size()], 0.0);
  }
  return y;
}

Doubles normalise(Doubles x, const Stored& gain, double epsilon) {
  const double mean_square = std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / gain.columns;
  for (size_t i = 0; i < x.size(); ++i) x[i] *= gain.values[i] / std::sqrt(mean_square + epsilon);
  return x;
}

void add_to(Doubles& sum, const Doubles& terms) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += terms[i];
}

Doubles head_of(const Doubles& all, int head, int size) {
  return {all.begin() + head * size, all.begin() + (head + 1) * size};
}

Doubles rotate(Doubles head, size_t position, double theta) {
  const size_t half = head.size() / 2;
  for (size_t i = 0; i < half; ++i) {
    const double angle = static_cast<double>(position) / std::pow(theta, 1.0 * i / half);
    const double low = head[i];
    head[i] = low * std::cos(angle) - head[half + i] * std::sin(angle);
    head[half + i] = head[half + i] * std::cos(angle) + low * std::sin(angle);
  }
  return head;
}

void run_layer(const TinyModel& model, int layer, Rounding dtype, std::vector<Doubles>& states) {
  const auto weight = [&](const std::string& name) -> const Stored& {
    return model.tensors.at("model.layers." + std::to_string(layer) + "." + name + ".weight");
  };
  const ModelConfig& config = model.config;
  const auto [heads, kv_heads, size] = config.attention;
  std::vector<std::vector<Doubles>> keys(kv_heads);
  std::vector<std::vector<Doubles>> values(kv_heads);

  for (size_t position = 0; position < states.size(); ++position) {
    Doubles& state = states[position];
    Doubles x = normalise(state, weight("input_layernorm"), config.norm_epsilon);
    const Doubles q = multiply(weight("self_attn.q_proj"), x, dtype);
    const Doubles k = multiply(weight("self_attn.k_proj"), x, dtype);
    const Doubles v = multiply(weight("self_attn.v_proj"), x, dtype);
    for (int head = 0; head < kv_heads; ++head) {
      keys[head].push_back(
          rounded(rotate(head_of(k, head, size), position, config.rope.theta), dtype));
      values[head].push_back(rounded(head_of(v, head, size), dtype));
    }
    Doubles attended;
    for (int head = 0; head < heads; ++head) {
      const int shared = head / (heads / kv_heads);
      const Doubles out = reference_attention(
          rounded(rotate(head_of(q, head, size), position, config.rope.theta), dtype), keys[shared],
          values[shared]);
      attended.insert(attended.end(), out.begin(), out.end());
    }
    add_to(state, multiply(weight("self_attn.o_proj"), attended, dtype));

    x = normalise(state, weight("post_attention_layernorm"), config.norm_epsilon);
    const Doubles gate = multiply(weight("mlp.gate_proj"), x, dtype);
    Doubles up = multiply(weight("mlp.up_proj"), x, dtype);
    for (size_t i = 0; i < up.size(); ++i) up[i] *= gate[i] / (1 + std::exp(-gate[i]));
    add_to(state, multiply(weight("mlp.down_proj"), up, dtype));
  }
}

}  // namespace

Doubles log_softmax(Doubles logits) {
  const double peak = std::ranges::max(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - peak);
  for (double& logit : logits) logit -= peak + std::log(total);
  return logits;
}

Doubles reference_attention(const Doubles& query, std::span<const Doubles> keys,
                            std::span<const Doubles> values) {
  Doubles scores;
  for (const Doubles& key : keys) {
    scores.push_back(std::inner_product(query.begin(), query.end(), key.begin(), 0.0) /
                     std::sqrt(query.size()));
  }
  scores = log_softmax(scores);
  Doubles out(query.size());
  for (size_t token = 0; token < keys.size(); ++token) {
    const double weight = std::exp(scores[token]);
    for (size_t i = 0; i < out.size(); ++i) out[i] += weight * values[token][i];
  }
  return out;
}

std::vector<Doubles> reference_logits(const TinyModel& model, std::span<const Token> tokens,
                                      std::optional<Dtype> inputs) {
  const ModelConfig& config = model.config;
  const Stored& embedding = model.tensors.at("model.embed_tokens.weight");
  std::vector<Doubles> states;
  for (const Token token : tokens) {
    const auto row = embedding.values.begin() + token * config.hidden_size;
    states.emplace_back(row, row + config.hidden_size);
  }
  for (int layer = 0; layer < config.layers; ++layer) run_layer(model, layer, inputs, states);

  const Stored& head = config.tied_embeddings ? embedding : model.tensors.at("lm_head.weight");
  for (Doubles& state : states) {
    state = multiply(
        head, normalise(state, model.tensors.at("model.norm.weight"), config.norm_epsilon), inputs);
  }
  return states;
}

}  // namespace cria::testing
