// Phi-3, Phi-3.5, Phi-4 and their minis: Llama with fused matrices, RoPE on part of a head, and one
// window for all layers.

#include <boost/json/value.hpp>

#include "engine/checkpoint/families/llama_reader.h"
#include "engine/checkpoint/gguf/keys.h"

namespace cria::families {
namespace {

Model read_phi3(const JsonView& config, TensorFinder& tensors) {
  const LlamaReader reader(
      config, tensors,
      {.context = 4096,
       .norm_epsilon = 1e-5,
       .rope = {.original_context = 4096, .may_be_partial = true, .yarn_is_longrope = true},
       .is_fused = true});
  const std::vector<int> windows = read_windows(
      config, reader.layer_count(), config.find("sliding_window").has_value(), /*first_sliding=*/0);
  return reader.model([&](int layer) {
    Attention attention = reader.attention(layer, {});
    attention.window = windows[layer];
    return Layer{attention, reader.mlp(layer, /*biased=*/false)};
  });
}

void add_phi3_rope(const gguf::Keys& keys, boost::json::object& config) {
  const int head_dim = config.at("head_dim").to_number<int>();
  // The product is rounded down again, so the half keeps it from falling short.
  config["partial_rotary_factor"] =
      std::min(1.0, (keys.size("rope.dimension_count", head_dim, head_dim) + 0.5) / head_dim);
  if (const auto original = keys.number("rope.scaling.original_context_length")) {
    config["original_max_position_embeddings"] = *original;
  }
}

}  // namespace

Family phi3() {
  GgufLayout gguf = llama_gguf_layout("phi3");
  gguf.has_windows = true;
  gguf.has_longrope = true;
  gguf.own_keys = {"rope.dimension_count", "rope.scaling.attn_factor"};
  gguf.adjust = add_phi3_rope;
  gguf.layer_modules = {
      {"attn_norm", "input_layernorm"},    {"attn_qkv", "self_attn.qkv_proj"},
      {"attn_output", "self_attn.o_proj"}, {"ffn_norm", "post_attention_layernorm"},
      {"ffn_up", "mlp.gate_up_proj"},      {"ffn_down", "mlp.down_proj"}};
  return {{"phi3"}, "Phi3ForCausalLM", read_phi3, {}, gguf};
}

}  // namespace cria::families
