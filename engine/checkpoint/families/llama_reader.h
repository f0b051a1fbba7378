#pragma once

#include <functional>
#include <string>

#include "engine/checkpoint/families/family.h"

namespace cria {

/// For the many families that keep Llama's keys and tensor names. It gives Llama's blocks and
/// model, which the family then adjusts. It reads the sizes, max_position_embeddings, and these,
/// shown with their defaults: hidden_act (silu), rms_norm_eps (1e-6), tie_word_embeddings (false),
/// rope_theta (10,000) and RoPE's scaling (none). Any other key is the family's to read.
class LlamaReader {
 public:
  /// What the family's missing keys mean. 0 is worked out from the other sizes.
  struct Defaults {
    int context = 0;
    int kv_heads = 0;
    int head_dim = 0;
  };

  struct AttentionBiases {
    bool qkv = false;
    bool output = false;
  };

  LlamaReader(const JsonView& config, TensorFinder& tensors, const Defaults& defaults);

  [[nodiscard]] int layer_count() const { return layer_count_; }

  [[nodiscard]] Attention attention(int layer, AttentionBiases biases) const;
  [[nodiscard]] Mlp mlp(int layer, bool biased) const;
  /// A further norm of the layer, such as "self_attn.q_norm".
  [[nodiscard]] Norm norm(int layer, const std::string& module, int size) const;

  /// The embedding, `make_layer(index)` for each layer, and the head.
  [[nodiscard]] Model model(const std::function<Layer(int)>& make_layer) const;

 private:
  TensorFinder& tensors_;
  int vocab_size_;
  int hidden_size_;
  int intermediate_size_;
  int layer_count_;
  HeadShape heads_;
  Positions positions_;
  float norm_epsilon_;
  bool tied_;
};

/// Llama's keys and tensor names in a GGUF file, for the family to adjust.
GgufLayout llama_gguf_layout(std::string_view architecture);

}  // namespace cria
