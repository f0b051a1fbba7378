// Llama with no RoPE in some layers, by default every fourth.

#include <fmt/format.h>

#include "engine/checkpoint/families/llama_reader.h"

namespace cria::families {
namespace {

/// Despite the key's name, a layer has RoPE unless its entry is 0.
std::vector<int> read_rope_switches(const JsonView& config, int layers) {
  if (const auto stated = config.find<std::vector<int>>("no_rope_layers")) {
    if (std::ssize(*stated) >= layers) return *stated;
    config.fail(fmt::format("no_rope_layers has {} entries for {} layers", stated->size(), layers));
  }
  const int interval = read_size(config, "no_rope_layer_interval", kMaxLayers, 4);
  std::vector<int> switches(layers, 1);
  for (int layer = interval - 1; layer < layers; layer += interval) switches[layer] = 0;
  return switches;
}

Model read_smollm3(const JsonView& config, TensorFinder& tensors) {
  const LlamaReader reader(config, tensors,
                           {.context = 32768, .kv_heads = 4, .tied = true, .rope = {.theta = 2e6}});
  const bool attention_bias = read_switch(config, "attention_bias");
  const bool mlp_bias = read_switch(config, "mlp_bias");
  const std::vector<int> has_rope = read_rope_switches(config, reader.layer_count());
  const std::vector<int> windows =
      read_windows(config, reader.layer_count(),
                   read_switch(config, "use_sliding_window") ? read_window(config, 0) : 0,
                   [&](int layer) { return has_rope[layer] == 0; });
  return reader.model([&](int layer) {
    Attention attention =
        reader.attention(layer, {.qkv = attention_bias, .output = attention_bias});
    if (has_rope[layer] == 0) attention.rope.reset();
    attention.window = windows[layer];
    return Layer{attention, reader.mlp(layer, mlp_bias)};
  });
}

}  // namespace

Family smollm3() {
  GgufLayout gguf = llama_gguf_layout("smollm3");
  gguf.interleaves_heads = true;
  gguf.own_keys = {"attention.rope_pattern"};
  return {{"smollm3"}, "SmolLM3ForCausalLM", read_smollm3, {}, gguf};
}

}  // namespace cria::families
