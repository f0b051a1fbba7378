// Gemma with a norm on each head of queries and keys, and a window in five layers of six, which
// have a RoPE of their own.

#include <boost/json/value.hpp>

#include "engine/checkpoint/families/gemma_reader.h"

namespace cria::families {
namespace {

constexpr int kGemma3WindowPeriod = 6;
constexpr int kGemma3Context = 131072;

Model read_gemma3(const JsonView& config, TensorFinder& tensors) {
  const GemmaReader reader(config, tensors,
                           {.context = kGemma3Context,
                            .vocab_size = 262208,
                            .window_period = read_size(config, "sliding_window_pattern", kMaxLayers,
                                                       kGemma3WindowPeriod),
                            .rope = {.theta = 1e6, .layer_type = RopeStyle::LayerType::full}});
  const int context = read_length(config, "max_position_embeddings", kGemma3Context);
  const int head_dim = reader.heads().head_dim;
  const Rope local =
      read_positions(config, context, head_dim, {.layer_type = RopeStyle::LayerType::sliding}).rope;
  return reader.model([&](int layer, Attention& attention) {
    attention.query_norm = reader.norm(layer, "self_attn.q_norm", head_dim);
    attention.key_norm = reader.norm(layer, "self_attn.k_norm", head_dim);
    if (attention.window > 0) attention.rope = local;
  });
}

void adjust_gemma3(const gguf::Keys& /*keys*/, boost::json::object& config) {
  adjust_gemma_settings(config, /*layers_of_27b=*/62);
  if (!config.contains("sliding_window")) config["sliding_window_pattern"] = 1;
}

}  // namespace

Family gemma3() {
  GgufLayout gguf = gemma_gguf_layout("gemma3", kGemma3WindowPeriod);
  gguf.numbers.push_back({"rope.freq_base_swa", "rope_local_base_freq", /*required=*/false});
  gguf.layer_modules.push_back({"attn_q_norm", "self_attn.q_norm"});
  gguf.layer_modules.push_back({"attn_k_norm", "self_attn.k_norm"});
  gguf.adjust = adjust_gemma3;
  return {
      {"gemma3_text"}, "Gemma3ForCausalLM", read_gemma3, {}, gguf, /*multimodal_types=*/{"gemma3"}};
}

}  // namespace cria::families
