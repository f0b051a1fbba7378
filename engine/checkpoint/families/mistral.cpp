// Llama with a sliding window and no biases.

#include "engine/checkpoint/families/llama_reader.h"

namespace cria::families {
namespace {

Model read_mistral(const JsonView& config, TensorFinder& tensors) {
  const LlamaReader reader(config, tensors, {.context = 131072, .kv_heads = 8});
  const std::vector<int> windows =
      read_windows(config, reader.layer_count(), /*enabled=*/true, /*first_sliding=*/0);
  return reader.model([&](int layer) {
    Attention attention = reader.attention(layer, {});
    attention.window = windows[layer];
    return Layer{attention, reader.mlp(layer, /*biased=*/false)};
  });
}

}  // namespace

Family mistral() {
  GgufLayout gguf = llama_gguf_layout("llama");
  gguf.interleaves_heads = true;
  gguf.has_windows = true;
  // transformers saves a Mistral with layer_types as a "ministral".
  return {{"mistral", "ministral"},         "MistralForCausalLM", read_mistral, {}, gguf,
          /*multimodal_types=*/{"mistral3"}};
}

}  // namespace cria::families
