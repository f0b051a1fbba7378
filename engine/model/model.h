#pragma once

#include <optional>
#include <vector>

#include "engine/checkpoint/checkpoint.h"

namespace cria {

template <class Weights>
struct Linear {
  typename Weights::Matrix weight;
  typename Weights::Vector bias{};
};

template <class Weights>
struct Norm {
  typename Weights::Vector gain;
  typename Weights::Vector shift{};  ///< LayerNorm's.
};

/// The forward pass, written once for all families and both back ends.
///
/// `Weights` holds a back end's copy of the weights, in whatever format its matmul reads:
///   Matrix load_matrix({parts...})   the parts' rows one after another
///   Vector load_vector({parts...})   a handle; one that is value-initialised is absent
/// The parts are row-major, and last only as long as the call.
///
/// `Operations` holds the activations of the current step. Each operation is as much as a back end
/// may fuse, and `forward` shows them all.
template <class Weights>
class Model {
 public:
  Model(const Checkpoint& checkpoint, Weights& weights, const LoadProgress& progress) {
    Loader load{weights, progress};
    embedding_ = load.matrix(checkpoint.embedding);
    if (!checkpoint.positions.empty()) positions_ = load.matrix(checkpoint.positions);
    for (const LayerTensors& layer : checkpoint.layers) {
      layers_.push_back({
          .attention_norm = load.norm(layer.attention_norm),
          .qkv = load.linear(layer.query, layer.key, layer.value),
          .query_gain = load.vector(layer.query_gain),
          .key_gain = load.vector(layer.key_gain),
          .output = load.linear(layer.output),
          .mlp_norm = load.norm(layer.mlp_norm),
          .up =
              layer.gate.weight.empty() ? load.linear(layer.up) : load.linear(layer.gate, layer.up),
          .down = load.linear(layer.down),
      });
    }
    final_norm_ = load.norm(checkpoint.final_norm);
    lm_head_ = checkpoint.tied() ? embedding_ : load.matrix(checkpoint.lm_head);
    progress(checkpoint.parameters());
  }

  template <class Operations>
  void forward(Operations& operations) const {
    // residual = embedding[token], plus positions[position] where they are learned
    operations.embed(embedding_, positions_ ? &*positions_ : nullptr);
    for (int index = 0; const Layer& layer : layers_) {
      // q, k, v = qkv(norm(residual)); the heads of q and k are normalised if they have gains, and
      // rotated unless positions are learned; k and v are cached
      operations.project_qkv(index, layer.attention_norm, layer.qkv, layer.query_gain,
                             layer.key_gain);
      // hidden = causal attention of q over the layer's cache, within its window
      operations.attend(index);
      // residual += output(hidden)
      operations.add_projection(layer.output);
      // hidden = silu(gate(x)) * up(x), or gelu(up(x)), with x = norm(residual)
      operations.project_activated(layer.mlp_norm, layer.up);
      operations.add_projection(layer.down);
      ++index;
    }
    // logits = lm_head * norm(residual), for the rows that ask
    operations.project_logits(final_norm_, lm_head_);
  }

 private:
  using Matrix = typename Weights::Matrix;
  using Vector = typename Weights::Vector;

  struct Layer {
    Norm<Weights> attention_norm;
    Linear<Weights> qkv;
    Vector query_gain;
    Vector key_gain;
    Linear<Weights> output;
    Norm<Weights> mlp_norm;
    Linear<Weights> up;  ///< After the gate's rows, if there is one.
    Linear<Weights> down;
  };

  struct Loader {
    Weights& weights;
    const LoadProgress& progress;
    size_t loaded = 0;

    /// Transposes here, so that only one matrix at a time has a second copy.
    Matrix matrix(const auto&... parts) {
      progress(static_cast<int64_t>(loaded));
      loaded += (parts.size() + ...);
      const auto load = [&](const auto&... ready) { return weights.load_matrix({&ready...}); };
      return load(row_major(parts)...);
    }
    Vector vector(const auto&... parts) {
      return (parts.empty() && ...) ? Vector{} : weights.load_vector({&parts...});
    }
    Linear<Weights> linear(const auto&... parts) {
      return {matrix(parts.weight...), vector(parts.bias...)};
    }
    Norm<Weights> norm(const NormTensors& tensors) {
      return {vector(tensors.gain), vector(tensors.shift)};
    }
  };

  Matrix embedding_;
  std::optional<Matrix> positions_;
  Norm<Weights> final_norm_;
  Matrix lm_head_;
  std::vector<Layer> layers_;
};

}  // namespace cria
