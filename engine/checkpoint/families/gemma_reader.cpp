#include "engine/checkpoint/families/gemma_reader.h"

#include <boost/json/value.hpp>

#include <cmath>

namespace cria {
namespace {

// Only a GGUF file's settings have this key.
constexpr const char* kWholeGains = "gains_include_one";

}  // namespace

LlamaReader::Defaults gemma_defaults(int context, int vocab_size, const RopeStyle& rope) {
  return {.context = context,
          .vocab_size = vocab_size,
          .heads = 8,
          .kv_heads = 4,
          .head_dim = 256,
          .tied = true,
          .activation = Mlp::Activation::geglu,
          .rope = rope};
}

Norm of_shrunken(Norm norm) {
  norm.epsilon *= kGemmaShrink * kGemmaShrink;
  return norm;
}

void shrink(Attention& block) {
  for (Tensor* vector : {&block.norm.gain, &block.query.bias, &block.key.bias, &block.value.bias}) {
    vector->multiplier = kGemmaShrink;
  }
  block.query_norm = of_shrunken(block.query_norm);
  block.key_norm = of_shrunken(block.key_norm);
  if (block.query_norm.gain.empty()) {
    block.score_multiplier = block.score_scale() / kGemmaShrink / kGemmaShrink;
  }
  if (block.normalises_values) return;  // which has undone the factor
  block.output.bias.multiplier = kGemmaShrink;
  block.output_norm = of_shrunken(block.output_norm);
}

void shrink(Mlp& block) {
  block.hidden_multiplier = kGemmaShrink;
  block.output_norm = of_shrunken(block.output_norm);
}

GemmaReader::GemmaReader(const JsonView& config, TensorFinder& tensors, const Defaults& defaults)
    : llama_(config, tensors, gemma_defaults(defaults.context, defaults.vocab_size, defaults.rope)),
      windows_(read_windows(config, llama_.layer_count(), read_window(config, 4096),
                            [&](int layer) { return (layer + 1) % defaults.window_period != 0; })),
      biased_(read_switch(config, "attention_bias")),
      score_multiplier_(1 / std::sqrt(read_positive(config, "query_pre_attn_scalar", 256))),
      logit_cap_(
          static_cast<float>(read_soft_cap(config, "final_logit_softcapping", defaults.logit_cap))),
      gain_addend_(read_switch(config, kWholeGains) ? 0 : 1) {
  require_switches(config, {{"use_bidirectional_attention", false}});
}

Norm GemmaReader::norm(int layer, const std::string& module, int size) const {
  Norm found = llama_.norm(layer, module, size);
  found.gain.addend = gain_addend_;
  return found;
}

Model GemmaReader::model(const std::function<void(int, Attention&)>& adjust) const {
  const int width = llama_.hidden_size();
  Model model = llama_.model([&](int layer) {
    Attention attention = llama_.attention(layer, {.qkv = biased_, .output = biased_});
    attention.norm = norm(layer, "input_layernorm", width);
    attention.output_norm = norm(layer, "post_attention_layernorm", width);
    attention.score_multiplier = score_multiplier_;
    attention.window = windows_[layer];
    adjust(layer, attention);
    shrink(attention);

    Mlp mlp = llama_.mlp(layer, /*biased=*/false);
    mlp.norm = norm(layer, "pre_feedforward_layernorm", width);
    mlp.output_norm = norm(layer, "post_feedforward_layernorm", width);
    shrink(mlp);
    return Layer{attention, mlp};
  });
  model.embedding.multiplier = std::sqrt(static_cast<float>(width));
  model.head.norm.gain.addend = gain_addend_;
  model.head.soft_cap = logit_cap_;
  return model;
}

double read_soft_cap(const JsonView& config, std::string_view key, double fallback) {
  if (config.find(key)) return read_positive(config, key);
  return config.find_including_null(key) ? 0 : fallback;
}

GgufLayout gemma_gguf_layout(std::string_view architecture, int window_period) {
  GgufLayout layout = llama_gguf_layout(architecture);
  layout.has_windows = true;
  layout.window_period = window_period;
  layout.numbers.push_back({"final_logit_softcapping", "final_logit_softcapping", false});
  std::erase_if(layout.layer_modules, [](const auto& name) { return name.gguf == "ffn_norm"; });
  layout.layer_modules.insert(layout.layer_modules.end(),
                              {{"post_attention_norm", "post_attention_layernorm"},
                               {"ffn_norm", "pre_feedforward_layernorm"},
                               {"post_ffw_norm", "post_feedforward_layernorm"}});
  return layout;
}

void adjust_gemma_settings(boost::json::object& config, int layers_of_27b) {
  const auto size = [&](const char* key) { return config.at(key).to_number<int>(); };
  const int scalar = size("num_hidden_layers") == layers_of_27b
                         ? size("hidden_size") / size("num_attention_heads")
                         : size("head_dim");
  config["query_pre_attn_scalar"] = scalar;
  config[kWholeGains] = true;
}

}  // namespace cria
