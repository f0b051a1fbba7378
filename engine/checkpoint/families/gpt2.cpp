// GPT-2: learned positions, LayerNorm, GELU, and a bias everywhere. Its matrices are stored as
// [inputs][outputs], with the queries, keys and values side by side.

#include <fmt/format.h>

#include <cmath>

#include "engine/checkpoint/families/family.h"

namespace cria::families {
namespace {

struct Sizes {
  int hidden = 0;
  int intermediate = 0;
  int layers = 0;
  HeadShape heads;
  int context = 0;
  float norm_epsilon = 0;
};

void refuse_unbuilt(const JsonView& config) {
  const auto activation = config.find<std::string>("activation_function").value_or("gelu_new");
  if (activation != "gelu_new" && activation != "gelu_fast" && activation != "gelu_pytorch_tanh") {
    config.fail_unsupported(fmt::format(
        "activation_function {} is not supported, only gelu_new, gelu_fast and gelu_pytorch_tanh",
        quote(activation)));
  }
  require_switches(config, {{"add_cross_attention", false}});
}

Sizes read_sizes(const JsonView& config) {
  // In transformers, the name that other families use overrides GPT-2's own.
  const auto key = [&](const char* own, const char* common) {
    return config.find(common) ? common : own;
  };
  const int hidden = read_width(config, key("n_embd", "hidden_size"));
  const int heads = read_size(config, key("n_head", "num_attention_heads"), kMaxHeads);
  if (hidden % heads != 0) {
    config.fail(fmt::format("n_embd ({}) is not a multiple of n_head ({})", hidden, heads));
  }
  const HeadShape shape{heads, heads, hidden / heads};
  check_heads(config, shape);
  return {.hidden = hidden,
          .intermediate = read_width(config, "n_inner", 4 * hidden),
          .layers = read_size(config, key("n_layer", "num_hidden_layers"), kMaxLayers),
          .heads = shape,
          .context =
              read_size(config, key("n_positions", "max_position_embeddings"), kMaxContext, 1024),
          .norm_epsilon = static_cast<float>(read_positive(config, "layer_norm_epsilon", 1e-5))};
}

std::optional<double> read_score_multiplier(const JsonView& config, int layer, int head_dim) {
  const bool by_size = config.find<bool>("scale_attn_weights").value_or(true);
  const bool by_depth = read_switch(config, "scale_attn_by_inverse_layer_idx");
  if (by_size && !by_depth) return std::nullopt;
  return 1 / (by_size ? std::sqrt(head_dim) : 1) / (by_depth ? layer + 1 : 1);
}

Layer read_layer(const JsonView& config, int layer, const Sizes& sizes, TensorFinder& tensors) {
  const std::string prefix = fmt::format("transformer.h.{}.", layer);
  const int hidden = sizes.hidden;
  const auto norm = [&](const char* module) {
    return tensors.layer_norm(prefix + module, hidden, sizes.norm_epsilon);
  };
  const auto linear = [&](const std::string& module, int outputs, int inputs) {
    const Tensor stored = tensors.matrix(prefix + module + ".weight", inputs, outputs);
    return Linear{columns_as_rows(stored, 0, outputs),
                  tensors.vector(prefix + module + ".bias", outputs)};
  };
  const Tensor qkv = tensors.matrix(prefix + "attn.c_attn.weight", hidden, 3 * hidden);
  const Tensor qkv_bias = tensors.vector(prefix + "attn.c_attn.bias", 3 * hidden);
  const auto third = [&](int index) {
    return Linear{columns_as_rows(qkv, index * hidden, hidden),
                  slice(qkv_bias, index * hidden, hidden)};
  };
  // Not in an initialiser that skips `gate`, which GCC 12 would destroy unconstructed on a throw.
  Mlp mlp{.activation = Mlp::Activation::gelu};
  mlp.norm = norm("ln_2");
  mlp.up = linear("mlp.c_fc", sizes.intermediate, hidden);
  mlp.down = linear("mlp.c_proj", hidden, sizes.intermediate);
  return {Attention{.norm = norm("ln_1"),
                    .query = third(0),
                    .key = third(1),
                    .value = third(2),
                    .output = linear("attn.c_proj", hidden, hidden),
                    .heads = sizes.heads,
                    .score_multiplier = read_score_multiplier(config, layer, sizes.heads.head_dim)},
          mlp};
}

Model read_gpt2(const JsonView& config, TensorFinder& tensors) {
  refuse_unbuilt(config);
  const Sizes sizes = read_sizes(config);
  const int vocab_size = read_vocab_size(config);
  const bool tied = config.find<bool>("tie_word_embeddings").value_or(true);

  Model model{.max_context = sizes.context};
  model.embedding = {
      .tokens = tensors.token_table("transformer.wte.weight", vocab_size, sizes.hidden, tied),
      .positions = tensors.matrix("transformer.wpe.weight", sizes.context, sizes.hidden)};
  for (int layer = 0; layer < sizes.layers; ++layer) {
    model.layers.push_back(read_layer(config, layer, sizes, tensors));
  }
  model.head = {.norm = tensors.layer_norm("transformer.ln_f", sizes.hidden, sizes.norm_epsilon),
                .weight = tensors.head_weight(model.embedding.tokens, tied)};
  return model;
}

GgufLayout gguf_layout() {
  GgufLayout layout{.architecture = "gpt2"};
  layout.numbers = {{"feed_forward_length", "n_inner"},
                    {"attention.layer_norm_epsilon", "layer_norm_epsilon"}};
  layout.tensors = {{"token_embd.weight", "transformer.wte.weight"},
                    {"position_embd.weight", "transformer.wpe.weight"},
                    {"output_norm.weight", "transformer.ln_f.weight"},
                    {"output_norm.bias", "transformer.ln_f.bias"},
                    {"output.weight", "lm_head.weight"}};
  constexpr bool kTransposed = true;
  layout.layer_modules = {{"attn_norm", "ln_1"},
                          {"attn_qkv", "attn.c_attn", kTransposed},
                          {"attn_output", "attn.c_proj", kTransposed},
                          {"ffn_norm", "ln_2"},
                          {"ffn_up", "mlp.c_fc", kTransposed},
                          {"ffn_down", "mlp.c_proj", kTransposed}};
  return layout;
}

}  // namespace

Family gpt2() {
  const TensorPrefixes prefixes{.model = "transformer.", .layers = "transformer.h."};
  const GgufLayout gguf = gguf_layout();
  return {{"gpt2"}, "GPT2LMHeadModel", read_gpt2, prefixes, gguf};
}

}  // namespace cria::families
