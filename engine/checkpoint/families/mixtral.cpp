// Mistral with experts in place of its MLPs. A window is on every layer or on none.

#include "engine/checkpoint/families/llama_reader.h"

namespace cria::families {
namespace {

Model read_mixtral(const JsonView& config, TensorFinder& tensors) {
  const LlamaReader reader(config, tensors,
                           {.context = 131072,
                            .vocab_size = 32000,
                            .heads = 32,
                            .kv_heads = 8,
                            .norm_epsilon = 1e-5,
                            .rope = {.theta = 1e6}});
  const int window = read_window(config, 0);
  const ExpertSizes sizes = read_expert_sizes(config, "num_experts_per_tok", "intermediate_size",
                                              {.count = 8, .chosen = 2});
  // transformers 5 renamed the module, and reads either name.
  const char* module =
      tensors.has("model.layers.0.block_sparse_moe.gate.weight") ? "block_sparse_moe" : "mlp";
  return reader.model([&](int layer) {
    Attention attention = reader.attention(layer, {});
    attention.window = window;
    return Layer{attention, reader.experts(layer, sizes, module)};
  });
}

}  // namespace

Family mixtral() {
  GgufLayout gguf = llama_gguf_layout("llama");
  gguf.interleaves_heads = true;
  gguf.has_windows = true;
  add_gguf_experts(gguf);
  return {{"mixtral"}, "MixtralForCausalLM", read_mixtral, {}, gguf};
}

}  // namespace cria::families
