#pragma once

#include <initializer_list>
#include <vector>

#include "engine/checkpoint/checkpoint.h"

namespace cria {

/// The forward pass, written once for both back ends.
///
/// `Weights` holds a back end's copy of the weights, in whatever format its matmul reads:
///   Matrix load_matrix({parts...})   the parts' rows one after another
///   Vector load_vector(tensor)
///
/// `Operations` holds the activations of the current step. Each operation is as much as a back end
/// may fuse, and `forward` shows them all.
template <class Weights>
class Model {
 public:
  Model(const Checkpoint& checkpoint, Weights& weights, const LoadProgress& progress) {
    int64_t loaded = 0;
    const auto load_matrix = [&](std::initializer_list<const Tensor*> parts) {
      progress(loaded);
      for (const Tensor* part : parts) loaded += static_cast<int64_t>(part->size());
      return weights.load_matrix(parts);
    };
    embedding_ = load_matrix({&checkpoint.embedding});
    for (const LayerTensors& layer : checkpoint.layers) {
      layers_.push_back({
          .attention_norm = weights.load_vector(layer.attention_norm),
          .qkv = load_matrix({&layer.query, &layer.key, &layer.value}),
          .output = load_matrix({&layer.output}),
          .mlp_norm = weights.load_vector(layer.mlp_norm),
          .gate_up = load_matrix({&layer.gate, &layer.up}),
          .down = load_matrix({&layer.down}),
      });
    }
    final_norm_ = weights.load_vector(checkpoint.final_norm);
    lm_head_ = checkpoint.tied() ? embedding_ : load_matrix({&checkpoint.lm_head});
    progress(checkpoint.parameters());
  }

  template <class Operations>
  void forward(Operations& operations) const {
    // residual = embedding[token]
    operations.embed(embedding_);
    for (int index = 0; const Layer& layer : layers_) {
      // q, k, v = qkv * norm(residual); q and k are rotated, k and v cached
      operations.project_qkv(index, layer.attention_norm, layer.qkv);
      // hidden = causal attention of q over the layer's cache
      operations.attend(index);
      // residual += output * hidden
      operations.add_projection(layer.output);
      // hidden = silu(gate * norm(residual)) x (up * norm(residual))
      operations.project_gated(layer.mlp_norm, layer.gate_up);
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
    Vector attention_norm;
    Matrix qkv;
    Matrix output;
    Vector mlp_norm;
    Matrix gate_up;
    Matrix down;
  };

  Matrix embedding_;
  Vector final_norm_;
  Matrix lm_head_;
  std::vector<Layer> layers_;
};

}  // namespace cria
