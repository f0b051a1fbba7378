#pragma once

#include "engine/checkpoint/families/llama_reader.h"

namespace cria {

/// What Gemma 2 and 3 add to Llama: a norm after each block, gains that are stored less 1, gated
/// GELU, a scaled embedding, a soft cap on the logits, and a window in most layers.
class GemmaReader {
 public:
  /// What the family's missing keys mean.
  struct Defaults {
    int context = 0;
    int vocab_size = 0;
    int window_period = 0;  ///< The last layer of each period has no window.
    double logit_cap = 0;
    RopeStyle rope;
  };

  GemmaReader(const JsonView& config, TensorFinder& tensors, const Defaults& defaults);

  [[nodiscard]] const HeadShape& heads() const { return llama_.heads(); }
  [[nodiscard]] Norm norm(int layer, const std::string& module, int size) const;
  /// `adjust(index, block)` adds what is the family's own to each layer's attention.
  [[nodiscard]] Model model(const std::function<void(int, Attention&)>& adjust) const;

 private:
  LlamaReader llama_;
  std::vector<int> windows_;
  bool biased_;
  double score_multiplier_;
  float logit_cap_;
  float gain_addend_;
};

LlamaReader::Defaults gemma_defaults(int context, int vocab_size, const RopeStyle& rope);

/// Gemma's activations outgrow f16. A block ends in a norm, which undoes any factor, so what the
/// block keeps in 16 bits is made this much smaller. A power of 2 adds no rounding of its own.
inline constexpr float kGemmaShrink = 0x1p-6F;

/// The norm that gives the same result from an input that is that much smaller.
Norm of_shrunken(Norm norm);
// For a block whose norms are all in place.
void shrink(Attention& block);
void shrink(Mlp& block);

/// 0 if it is null.
double read_soft_cap(const JsonView& config, std::string_view key, double fallback);

GgufLayout gemma_gguf_layout(std::string_view architecture, int window_period);

/// Says what a GGUF file leaves unsaid. Only the 27B model, known by its number of layers, does
/// not scale its scores by the head size.
void adjust_gemma_settings(boost::json::object& config, int layers_of_27b);

}  // namespace cria
