// Qwen2 and 2.5: Llama with biases on queries, keys and values, and a window on its later layers.

#include "engine/checkpoint/families/llama_reader.h"

namespace cria::families {
namespace {

Model read_qwen2(const JsonView& config, TensorFinder& tensors) {
  const LlamaReader reader(config, tensors, {.context = 32768, .kv_heads = 32});
  const std::vector<int> windows =
      read_windows(config, reader.layer_count(), read_switch(config, "use_sliding_window"),
                   config.find<int>("max_window_layers").value_or(28));
  return reader.model([&](int layer) {
    Attention attention = reader.attention(layer, {.qkv = true});
    attention.window = windows[layer];
    return Layer{attention, reader.mlp(layer, /*biased=*/false)};
  });
}

}  // namespace

Family qwen2() {
  GgufLayout gguf = llama_gguf_layout("qwen2");
  gguf.has_windows = true;
  return {{"qwen2"}, "Qwen2ForCausalLM", read_qwen2, {}, gguf};
}

}  // namespace cria::families
