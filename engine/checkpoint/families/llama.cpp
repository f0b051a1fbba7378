// Llama 1 to 3, and the many models that are saved as one, such as SmolLM2.

#include "engine/checkpoint/families/llama_reader.h"

namespace cria::families {
namespace {

Model read_llama(const JsonView& config, TensorFinder& tensors) {
  const LlamaReader reader(config, tensors, {.context = 2048});
  const bool attention_bias = read_switch(config, "attention_bias");
  const bool mlp_bias = read_switch(config, "mlp_bias");
  return reader.model([&](int layer) {
    return Layer{reader.attention(layer, {.qkv = attention_bias, .output = attention_bias}),
                 reader.mlp(layer, mlp_bias)};
  });
}

}  // namespace

Family llama() {
  GgufLayout gguf = llama_gguf_layout("llama");
  gguf.interleaves_heads = true;
  return {{"llama"}, "LlamaForCausalLM", read_llama, {}, gguf};
}

}  // namespace cria::families
