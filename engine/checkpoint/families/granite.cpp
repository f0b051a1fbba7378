// Llama with multipliers on the embedding, attention scores, each block's output and the logits.

#include "engine/checkpoint/families/llama_reader.h"

namespace cria::families {
namespace {

/// 1 if it is absent. That goes for the scores too, where Llama has 1 / sqrt(head_dim).
float read_multiplier(const JsonView& config, std::string_view key) {
  return static_cast<float>(read_positive(config, key, 1));
}

Model read_granite(const JsonView& config, TensorFinder& tensors) {
  const LlamaReader reader(config, tensors, {.context = 2048});
  const bool attention_bias = read_switch(config, "attention_bias");
  const bool mlp_bias = read_switch(config, "mlp_bias");
  const float score_multiplier = read_multiplier(config, "attention_multiplier");
  const float output_multiplier = read_multiplier(config, "residual_multiplier");
  Model model = reader.model([&](int layer) {
    Attention attention =
        reader.attention(layer, {.qkv = attention_bias, .output = attention_bias});
    attention.score_multiplier = score_multiplier;
    attention.output_multiplier = output_multiplier;
    Mlp mlp = reader.mlp(layer, mlp_bias);
    mlp.output_multiplier = output_multiplier;
    return Layer{attention, mlp};
  });
  model.embedding.multiplier = read_multiplier(config, "embedding_multiplier");
  model.head.multiplier = 1 / read_multiplier(config, "logits_scaling");
  return model;
}

}  // namespace

Family granite() {
  GgufLayout gguf = llama_gguf_layout("granite");
  gguf.interleaves_heads = true;
  gguf.numbers.insert(gguf.numbers.end(),
                      {{"attention.scale", "attention_multiplier"},
                       {"logit_scale", "logits_scaling"},
                       {"embedding_scale", "embedding_multiplier", /*required=*/false},
                       {"residual_scale", "residual_multiplier", /*required=*/false}});
  // For this family, false means that there is no RoPE.
  gguf.switches_on = {"rope.scaling.finetuned"};
  return {{"granite"}, "GraniteForCausalLM", read_granite, {}, gguf};
}

}  // namespace cria::families
