// Qwen3 with experts in place of some or all of its MLPs. A window is on every layer or on none.

#include <boost/json/value.hpp>

#include <algorithm>

#include "engine/checkpoint/families/llama_reader.h"

namespace cria::families {
namespace {

Model read_qwen3_moe(const JsonView& config, TensorFinder& tensors) {
  const LlamaReader reader(config, tensors,
                           {.context = 32768, .vocab_size = 151936, .heads = 32, .kv_heads = 4});
  const bool biased = read_switch(config, "attention_bias");
  const int window = read_switch(config, "use_sliding_window") ? read_window(config, 4096) : 0;
  const ExpertSizes sizes =
      read_expert_sizes(config, "num_experts_per_tok", "moe_intermediate_size",
                        {.count = 128, .chosen = 8, .width = 768});
  const int period = read_size(config, "decoder_sparse_step", kMaxLayers, 1);
  const auto dense = config.find<std::vector<int>>("mlp_only_layers").value_or(std::vector<int>());
  return reader.model([&](int layer) {
    Attention attention = reader.attention(layer, {.qkv = biased, .output = biased});
    attention.query_norm = reader.norm(layer, "self_attn.q_norm", attention.heads.head_dim);
    attention.key_norm = reader.norm(layer, "self_attn.k_norm", attention.heads.head_dim);
    attention.window = window;
    if ((layer + 1) % period != 0 || std::ranges::count(dense, layer) > 0) {
      return Layer{attention, reader.mlp(layer, /*biased=*/false)};
    }
    Experts experts = reader.experts(layer, sizes);
    experts.renormalises = read_switch(config, "norm_topk_prob");
    return Layer{attention, experts};
  });
}

}  // namespace

Family qwen3_moe() {
  GgufLayout gguf = llama_gguf_layout("qwen3moe");
  add_gguf_experts(gguf);
  gguf.numbers.push_back({"expert_feed_forward_length", "moe_intermediate_size"});
  gguf.layer_modules.push_back({"attn_q_norm", "self_attn.q_norm"});
  gguf.layer_modules.push_back({"attn_k_norm", "self_attn.k_norm"});
  // The converter does not record it, and every published model has it on.
  gguf.adjust = [](const gguf::Keys& /*keys*/, boost::json::object& config) {
    config["norm_topk_prob"] = true;
  };
  return {{"qwen3_moe"}, "Qwen3MoeForCausalLM", read_qwen3_moe, {}, gguf};
}

}  // namespace cria::families
