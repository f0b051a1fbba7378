#include "tests/support/reference_model.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

#include "engine/model/rope.h"

namespace cria::testing {
namespace {

using Stored = TinyModel::Stored;
using Rounding = std::optional<Dtype>;

Doubles rounded(Doubles x, Rounding dtype) {
  if (!dtype) return x;
  for (double& value : x) value = widen(narrow(static_cast<float>(value), *dtype), *dtype);
  return x;
}

/// Each run of 32 becomes multiples of its largest magnitude over 127.
Doubles in_eight_bits(Doubles x) {
  for (size_t first = 0; first < x.size(); first += 32) {
    const std::span run = std::span(x).subspan(first, std::min<size_t>(32, x.size() - first));
    const double step = std::max(std::ranges::max(run), -std::ranges::min(run)) / 127;
    for (double& value : run) value = std::round(value / step) * step;
  }
  return x;
}

/// Each run of 32, or a last one of 16, times the orthonormal Hadamard matrix.
Doubles spread(const Doubles& x) {
  Doubles y(x.size());
  for (size_t i = 0; i < x.size(); ++i) {
    const size_t first = i / 32 * 32;
    const size_t run = std::min<size_t>(32, x.size() - first);
    for (size_t j = 0; j < run; ++j) {
      y[i] += x[first + j] * (std::popcount(i & j) % 2 == 0 ? 1 : -1) / std::sqrt(run);
    }
  }
  return y;
}

void add_to(Doubles& sum, const auto& terms) {
  for (size_t i = 0; i < sum.size(); ++i) sum[i] += terms[i];
}

Doubles part_of(const auto& all, size_t index, size_t size) {
  return {all.begin() + index * size, all.begin() + (index + 1) * size};
}

/// Reads the tensors by their names in transformers, and as they are stored.
class Reference {
 public:
  Reference(const TinyModel& model, Rounding dtype, bool eight_bit_cache = false)
      : model_(model),
        shape_(model.shape),
        dtype_(dtype),
        eight_bit_cache_(eight_bit_cache),
        gpt2_(shape_.architecture == "gpt2"),
        frequencies_(rope_frequencies(shape_.rope, shape_.attention.head_dim)) {}

  [[nodiscard]] Doubles embed(Token token, size_t position) const {
    Doubles state = part_of(embedding().values, token, shape_.hidden_size);
    if (gpt2_) {
      add_to(state, part_of(tensor("transformer.wpe.weight").values, position, state.size()));
    }
    return state;
  }

  void run_layer(int layer, std::vector<Doubles>& states) const {
    const std::string at = (gpt2_ ? "transformer.h." : "model.layers.") + std::to_string(layer);
    const TinyModel::LayerAttention own = model_.attention_of(layer);
    const auto [heads, kv_heads, size] = own.heads;
    const auto cached = [&](const Doubles& x) {
      return rounded(eight_bit_cache_ ? in_eight_bits(x) : x, dtype_);
    };
    std::vector<std::vector<Doubles>> keys(kv_heads);
    std::vector<std::vector<Doubles>> values(kv_heads);

    for (size_t position = 0; position < states.size(); ++position) {
      Doubles& state = states[position];
      const auto [q, k, v] = project_qkv(at, state);
      for (int head = 0; head < kv_heads; ++head) {
        keys[head].push_back(
            cached(place(at + ".self_attn.k_norm", part_of(k, head, size), position, own.rotated)));
        values[head].push_back(cached(part_of(v, head, size)));
      }
      const size_t window = shape_.windows.empty() ? 0 : shape_.windows[layer];
      const size_t visible = window == 0 ? position + 1 : std::min(window, position + 1);
      Doubles attended;
      for (int head = 0; head < heads; ++head) {
        const int shared = head / (heads / kv_heads);
        const Doubles out = reference_attention(
            rounded(place(at + ".self_attn.q_norm", part_of(q, head, size), position, own.rotated),
                    dtype_),
            std::span(keys[shared]).last(visible), std::span(values[shared]).last(visible),
            own.scale.value_or(1 / std::sqrt(size)), own.soft_cap);
        attended.insert(attended.end(), out.begin(), out.end());
      }
      add_to(state, linear(at + (gpt2_ ? ".attn.c_proj" : ".self_attn.o_proj"), attended));
      add_to(state, gpt2_ ? gelu_mlp(at, state) : gated_mlp(at, state));
    }
  }

  [[nodiscard]] std::vector<Doubles> hidden_states(std::span<const Token> tokens) const {
    std::vector<Doubles> states;
    for (const Token token : tokens) states.push_back(embed(token, states.size()));
    for (int layer = 0; layer < shape_.layers; ++layer) run_layer(layer, states);
    for (Doubles& state : states)
      state = normalise(gpt2_ ? "transformer.ln_f" : "model.norm", state);
    return states;
  }

  [[nodiscard]] Doubles logits(const Doubles& hidden) const {
    return multiply(shape_.tied_embeddings ? embedding() : tensor("lm_head.weight"), hidden, false);
  }

 private:
  [[nodiscard]] const Stored& tensor(const std::string& name) const {
    return model_.tensors.at(name);
  }

  [[nodiscard]] const Stored& embedding() const {
    return tensor(gpt2_ ? "transformer.wte.weight" : "model.embed_tokens.weight");
  }

  [[nodiscard]] Doubles with_bias(const std::string& name, Doubles x) const {
    if (model_.tensors.contains(name + ".bias")) add_to(x, tensor(name + ".bias").values);
    return x;
  }

  [[nodiscard]] Doubles multiply(const Stored& matrix, const Doubles& input,
                                 bool inputs_first) const {
    const Doubles x = rounded(input, dtype_);
    Doubles y(matrix.values.size() / x.size());
    for (size_t out = 0; out < y.size(); ++out) {
      for (size_t in = 0; in < x.size(); ++in) {
        y[out] += x[in] * matrix.values[inputs_first ? in * y.size() + out : out * x.size() + in];
      }
    }
    return y;
  }

  [[nodiscard]] Doubles linear(const std::string& name, const Doubles& x) const {
    return with_bias(name, multiply(tensor(name + ".weight"), x, /*inputs_first=*/gpt2_));
  }

  [[nodiscard]] Doubles normalise(const std::string& name, Doubles x) const {
    const Stored& gain = tensor(name + ".weight");
    const double mean = gpt2_ ? std::reduce(x.begin(), x.end()) / gain.columns : 0;
    for (double& value : x) value -= mean;
    const double mean_square =
        std::inner_product(x.begin(), x.end(), x.begin(), 0.0) / gain.columns;
    for (size_t i = 0; i < x.size(); ++i) {
      x[i] *= gain.values[i] / std::sqrt(mean_square + shape_.norm_epsilon);
    }
    return with_bias(name, x);
  }

  [[nodiscard]] std::array<Doubles, 3> project_qkv(const std::string& at,
                                                   const Doubles& state) const {
    if (gpt2_) {
      const Doubles all = linear(at + ".attn.c_attn", normalise(at + ".ln_1", state));
      const size_t size = state.size();
      return {part_of(all, 0, size), part_of(all, 1, size), part_of(all, 2, size)};
    }
    const Doubles x = normalise(at + ".input_layernorm", state);
    return {linear(at + ".self_attn.q_proj", x), linear(at + ".self_attn.k_proj", x),
            linear(at + ".self_attn.v_proj", x)};
  }

  /// A head of queries or keys as attention meets it.
  [[nodiscard]] Doubles place(const std::string& norm, Doubles head, size_t position,
                              size_t rotated) const {
    if (gpt2_) return eight_bit_cache_ ? spread(head) : head;
    if (shape_.architecture == "qwen3") head = normalise(norm, head);
    const size_t half = (rotated > 0 ? rotated : head.size()) / 2;
    for (size_t i = 0; i < half; ++i) {
      // Scaled frequencies are the engine's, which the parity tests hold to transformers'.
      const double frequency = shape_.rope.scaling == Rope::Scaling::none
                                   ? 1 / std::pow(shape_.rope.theta, 1.0 * i / half)
                                   : frequencies_[i];
      const double cosine = shape_.rope.attention_factor * std::cos(frequency * position);
      const double sine = shape_.rope.attention_factor * std::sin(frequency * position);
      const double low = head[i];
      head[i] = low * cosine - head[half + i] * sine;
      head[half + i] = head[half + i] * cosine + low * sine;
    }
    return eight_bit_cache_ ? spread(head) : head;
  }

  [[nodiscard]] Doubles gated_mlp(const std::string& at, const Doubles& state) const {
    const Doubles x = normalise(at + ".post_attention_layernorm", state);
    const Doubles gate = linear(at + ".mlp.gate_proj", x);
    Doubles up = linear(at + ".mlp.up_proj", x);
    for (size_t i = 0; i < up.size(); ++i) up[i] *= gate[i] / (1 + std::exp(-gate[i]));
    return linear(at + ".mlp.down_proj", up);
  }

  [[nodiscard]] Doubles gelu_mlp(const std::string& at, const Doubles& state) const {
    Doubles up = linear(at + ".mlp.c_fc", normalise(at + ".ln_2", state));
    for (double& x : up) {
      x *= (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    }
    return linear(at + ".mlp.c_proj", up);
  }

  const TinyModel& model_;
  const ModelShape& shape_;
  Rounding dtype_;
  bool eight_bit_cache_;
  bool gpt2_;
  std::vector<float> frequencies_;
};

}  // namespace

Doubles log_softmax(Doubles logits) {
  const double peak = std::ranges::max(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - peak);
  for (double& logit : logits) logit -= peak + std::log(total);
  return logits;
}

Doubles reference_attention(const Doubles& query, std::span<const Doubles> keys,
                            std::span<const Doubles> values, double scale, double soft_cap) {
  Doubles scores;
  for (const Doubles& key : keys) {
    const double score = scale * std::inner_product(query.begin(), query.end(), key.begin(), 0.0);
    scores.push_back(soft_cap > 0 ? soft_cap * std::tanh(score / soft_cap) : score);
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
                                      std::optional<Dtype> inputs, bool eight_bit_cache) {
  const Reference reference(model, inputs, eight_bit_cache);
  std::vector<Doubles> states = reference.hidden_states(tokens);
  for (Doubles& state : states) state = reference.logits(state);
  return states;
}

std::vector<Doubles> reference_hidden_states(const TinyModel& model,
                                             std::span<const Token> tokens) {
  return Reference(model, std::nullopt).hidden_states(tokens);
}

}  // namespace cria::testing
