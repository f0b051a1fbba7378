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
#include "kernels/routing.h"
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
  /// With no `value`, what `key` gives serves as the values too, before its norm and RoPE.
  Linear query, key, value, output;
  HeadShape heads;
  /// If set, it has no `key` or `value`, and reads the cache of the model's attention block of this
  /// index, which is an earlier one with the same heads and window.
  std::optional<int> cache_of;
  /// RMSNorms of each head of the queries and of any keys, before RoPE. Both, with one epsilon, or
  /// neither.
  Norm query_norm, key_norm;
  bool normalises_values = false;  ///< Likewise, with that epsilon and no gain.
  std::optional<Rope> rope;
  /// Of query . key, before the softmax; above 0. Unset is 1 / sqrt(head_dim).
  std::optional<double> score_multiplier;
  /// If above 0, a multiplied score, s, becomes soft_cap * tanh(s / soft_cap).
  double soft_cap = 0;
  QueryGrowth query_growth;
  int window = 0;    ///< A query sees this many keys, its own included; 0 is all.
  Norm output_norm;  ///< An RMSNorm, or none.
  float output_multiplier = 1;

  /// How many of `key` and `value` it has.
  [[nodiscard]] int kv_parts() const { return cache_of ? 0 : value.weight.empty() ? 1 : 2; }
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
  Tensor residual_gain;  ///< [1]; multiplies x at the end. It needs an `output_norm`.

  [[nodiscard]] bool gated() const { return activation != Activation::gelu; }
  [[nodiscard]] std::vector<const Tensor*> matrices() const {
    return {&gate.weight, &up.weight, &down.weight};
  }
  [[nodiscard]] std::vector<const Tensor*> vectors() const {
    return {&norm.gain, &norm.shift,       &gate.bias,    &up.bias,
            &down.bias, &output_norm.gain, &residual_gain};
  }
};

/// x += routed: the weighted sum of the MLPs that the token chooses, each of norm(x).
struct Experts {
  /// A gated MLP. All have the first one's shapes and formats.
  struct Expert {
    Tensor gate, up, down;
  };

  /// An MLP that every token takes. With it, the block is instead
  /// x = residual_gain * (x + output_norm(routed_norm(routed) + what `mlp` would add)).
  struct Shared {
    Mlp mlp;  ///< With an `output_norm`, and no bias on `down`.
    Norm routed_norm, output_norm;
    Tensor residual_gain;  ///< [1]
  };

  Norm norm;         ///< An RMSNorm, as all of these are.
  Norm router_norm;  ///< With none, the router reads `norm` too.
  Tensor router;     ///< [experts][hidden] gives the logits for `RoutingRule`
  int chosen = 0;
  bool renormalises = true;
  Tensor expert_gains;  ///< [experts] multiply the weights
  std::vector<Expert> experts;
  Mlp::Activation activation = Mlp::Activation::swiglu;
  float hidden_multiplier = 1;
  std::optional<Shared> shared;

  [[nodiscard]] RoutingRule rule() const { return {router.rows, chosen, renormalises}; }
  [[nodiscard]] double chosen_share() const { return 1.0 * chosen / router.rows; }
  [[nodiscard]] std::vector<const Tensor*> matrices() const;
  [[nodiscard]] std::vector<const Tensor*> vectors() const;
};

/// Leaves x as it is, and makes an input for each layer's `LayerInput`:
/// token_multiplier * tokens[token] + norm(projection_multiplier * projection . x).
struct LayerEmbeddings {
  Tensor tokens;  ///< [vocabulary][layers * width]
  float token_multiplier = 1;
  Tensor projection;  ///< [layers * width][hidden]
  float projection_multiplier = 1;
  Norm norm;  ///< An RMSNorm of each layer's `width`.

  [[nodiscard]] std::vector<const Tensor*> matrices() const { return {&projection, &tokens}; }
  [[nodiscard]] std::vector<const Tensor*> vectors() const { return {&norm.gain}; }
};

/// x = residual_gain * (x + output_norm(down . (gelu(gate . x) * input))), with the layer's input
/// from `LayerEmbeddings`.
struct LayerInput {
  int layer = 0;
  Tensor gate;
  Linear down;
  Norm output_norm;      ///< An RMSNorm.
  Tensor residual_gain;  ///< [1]

  [[nodiscard]] std::vector<const Tensor*> matrices() const { return {&gate, &down.weight}; }
  [[nodiscard]] std::vector<const Tensor*> vectors() const {
    return {&down.bias, &output_norm.gain, &residual_gain};
  }
};

using Block = std::variant<Attention, Mlp, Experts, LayerEmbeddings, LayerInput>;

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
