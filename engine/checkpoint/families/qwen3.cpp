// Llama with a norm on each head of queries and keys, and a window on its later layers.

#include "engine/checkpoint/families/llama_reader.h"

namespace cria::families {
namespace {

Model read_qwen3(const JsonView& config, TensorFinder& tensors) {
  const LlamaReader reader(config, tensors, {.context = 32768, .kv_heads = 32, .head_dim = 128});
  const bool biased = read_switch(config, "attention_bias");
  const std::vector<int> windows =
      read_windows(config, reader.layer_count(), read_switch(config, "use_sliding_window"),
                   config.find<int>("max_window_layers").value_or(28));
  return reader.model([&](int layer) {
    Attention attention = reader.attention(layer, {.qkv = biased, .output = biased});
    attention.query_norm = reader.norm(layer, "self_attn.q_norm", attention.heads.head_dim);
    attention.key_norm = reader.norm(layer, "self_attn.k_norm", attention.heads.head_dim);
    attention.window = windows[layer];
    return Layer{attention, reader.mlp(layer, /*biased=*/false)};
  });
}

}  // namespace

Family qwen3() {
  GgufLayout gguf = llama_gguf_layout("qwen3");
  gguf.has_windows = true;
  gguf.layer_modules.push_back({"attn_q_norm", "self_attn.q_norm"});
  gguf.layer_modules.push_back({"attn_k_norm", "self_attn.k_norm"});
  return {{"qwen3"}, "Qwen3ForCausalLM", read_qwen3, {}, gguf};
}

}  // namespace cria::families
