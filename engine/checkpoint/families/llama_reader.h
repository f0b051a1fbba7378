#pragma once

#include <functional>
#include <string>

#include "engine/checkpoint/families/expert_reader.h"
#include "engine/checkpoint/families/family.h"

namespace cria {

/// For the many families that keep Llama's keys and tensor names. It gives Llama's blocks and
/// model, which the family then adjusts. It reads the sizes, max_position_embeddings, the
/// activation, rms_norm_eps, tie_word_embeddings and RoPE's keys. Any other is the family's to
/// read.
class LlamaReader {
 public:
  /// What the family's missing keys mean. A size of 0 is worked out from the others, or required.
  struct Defaults {
    int context = 0;
    int vocab_size = 0;
    int heads = 0;
    int kv_heads = 0;
    int head_dim = 0;
    double norm_epsilon = 1e-6;
    bool tied = false;
    Mlp::Activation activation = Mlp::Activation::swiglu;  ///< Any other is refused.
    RopeStyle rope;
    bool is_fused = false;  ///< Whether a layer has one qkv_proj and one gate_up_proj, unbiased.
  };

  struct AttentionBiases {
    bool qkv = false;
    bool output = false;
  };

  LlamaReader(const JsonView& config, TensorFinder& tensors, const Defaults& defaults);

  [[nodiscard]] int layer_count() const { return layer_count_; }
  [[nodiscard]] int hidden_size() const { return hidden_size_; }
  [[nodiscard]] const HeadShape& heads() const { return heads_; }
  [[nodiscard]] int max_context() const { return positions_.max_context; }
  [[nodiscard]] float norm_epsilon() const { return norm_epsilon_; }

  [[nodiscard]] Attention attention(int layer, AttentionBiases biases) const {
    return attention(layer, biases, heads_, /*kv_parts=*/2);
  }
  /// With heads of its own, and as `Attention::kv_parts` says.
  [[nodiscard]] Attention attention(int layer, AttentionBiases biases, const HeadShape& heads,
                                    int kv_parts) const;
  /// `widening` multiplies intermediate_size.
  [[nodiscard]] Mlp mlp(int layer, bool biased, int widening = 1) const;
  /// In place of the MLP: `module`.gate, which is the router, and `module`.experts.
  [[nodiscard]] Experts experts(int layer, const ExpertSizes& sizes,
                                const std::string& module = "mlp") const;
  /// A further norm of the layer, such as "self_attn.q_norm".
  [[nodiscard]] Norm norm(int layer, const std::string& module, int size) const;

  /// The embedding, `make_layer(index)` for each layer, and the head.
  [[nodiscard]] Model model(const std::function<Layer(int)>& make_layer) const;

 private:
  /// Empty unless the family is fused.
  [[nodiscard]] Tensor fused_matrix(int layer, const std::string& module, int rows) const;

  JsonView config_;
  TensorFinder& tensors_;
  int vocab_size_;
  int hidden_size_;
  int intermediate_size_;
  int layer_count_;
  HeadShape heads_;
  Positions positions_;
  float norm_epsilon_;
  bool tied_;
  Mlp::Activation activation_;
  bool is_fused_;
};

/// The full name of a layer's tensor or module.
std::string in_layer(int layer, const std::string& name);

/// Llama's keys and tensor names in a GGUF file, for the family to adjust.
GgufLayout llama_gguf_layout(std::string_view architecture);

}  // namespace cria
