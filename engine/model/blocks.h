#pragma once

// The kinds of block that a layer is made of: each one's settings, and where its weights are. A
// block reads the residual stream, x, and adds its output to it. A tensor that a model lacks is
// empty.

#include <cmath>
#include <optional>
#include <variant>
#include <vector>

#include "engine/model/rope.h"
#include "engine/model/tensor.h"
#include "kernels/attention/query_growth.h"
#include "kernels/shapes.h"

namespace cria {

struct Linear {
  Tensor weight;  ///< [outputs][inputs]
  Tensor bias;    ///< [outputs]
};

/// RMSNorm, or with a shift, LayerNorm.
struct Norm {
  Tensor gain;
  Tensor shift;
  float epsilon = 0;
};

/// x += output_multiplier * output_norm(output(attend(query(y), key(y), value(y)))), with
/// y = norm(x). Causal, over the sequence's cached keys and values.
struct Attention {
  Norm norm;
  Linear query, key, value, output;
  HeadShape heads;
  /// RMSNorms of each head of the queries and of the keys, before RoPE. Both, with one epsilon, or
  /// neither.
  Norm query_norm, key_norm;
  std::optional<Rope> rope;
  /// Of query . key, before the softmax; above 0. Unset is 1 / sqrt(head_dim).
  std::optional<double> score_multiplier;
  /// If above 0, a multiplied score, s, becomes soft_cap * tanh(s / soft_cap).
  double soft_cap = 0;
  QueryGrowth query_growth;
  int window = 0;    ///< A query sees this many keys, its own included; 0 is all.
  Norm output_norm;  ///< An RMSNorm, or none.
  float output_multiplier = 1;

  [[nodiscard]] double score_scale() const {
    return score_multiplier.value_or(1 / std::sqrt(heads.head_dim));
  }
  [[nodiscard]] std::vector<const Tensor*> matrices() const {
    return {&query.weight, &key.weight, &value.weight, &output.weight};
  }
  [[nodiscard]] std::vector<const Tensor*> vectors() const {
    return {&norm.gain,   &norm.shift,      &query.bias,    &key.bias,        &value.bias,
            &output.bias, &query_norm.gain, &key_norm.gain, &output_norm.gain};
  }
};

/// x += output_multiplier * output_norm(down(h)), with y = norm(x) and h as the activation says.
struct Mlp {
  enum class Activation {
    swiglu,  ///< h = silu(gate(y)) * up(y)
    geglu,   ///< h = hidden_multiplier * gelu(gate(y)) * up(y), in the tanh form
    gelu,    ///< h = gelu(up(y)), in the tanh form; there is no gate
  };

  Norm norm;
  Linear gate, up, down;
  Activation activation = Activation::swiglu;
  float hidden_multiplier = 1;
  Norm output_norm;  ///< An RMSNorm, or none.
  float output_multiplier = 1;

  [[nodiscard]] bool gated() const { return activation != Activation::gelu; }
  [[nodiscard]] std::vector<const Tensor*> matrices() const {
    return {&gate.weight, &up.weight, &down.weight};
  }
  [[nodiscard]] std::vector<const Tensor*> vectors() const {
    return {&norm.gain, &norm.shift, &gate.bias, &up.bias, &down.bias, &output_norm.gain};
  }
};

using Block = std::variant<Attention, Mlp>;

// The two ends of a model, which the back ends treat as blocks too.

/// x = multiplier * tokens[token] + positions[position]
struct Embedding {
  Tensor tokens;     ///< [vocabulary][hidden]
  Tensor positions;  ///< [max_context][hidden], in a model that learns them
  float multiplier = 1;

  [[nodiscard]] std::vector<const Tensor*> matrices() const { return {&tokens, &positions}; }
  [[nodiscard]] static std::vector<const Tensor*> vectors() { return {}; }
};

/// logits = multiplier * weight . norm(x). An embedding model has no logits, and pools norm(x) over
/// a text's tokens.
struct Head {
  Norm norm;
  Tensor weight;  ///< [vocabulary][hidden]; empty if it is tied to the embedding's `tokens`
  float multiplier = 1;
  float soft_cap = 0;  ///< If above 0, a logit, l, then becomes soft_cap * tanh(l / soft_cap).
  bool pools = false;  ///< If so, `weight` is empty.

  [[nodiscard]] std::vector<const Tensor*> matrices() const { return {&weight}; }
  [[nodiscard]] std::vector<const Tensor*> vectors() const { return {&norm.gain, &norm.shift}; }
};

}  // namespace cria
