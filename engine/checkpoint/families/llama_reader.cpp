#include "engine/checkpoint/families/llama_reader.h"

namespace cria {
namespace {

HeadShape read_heads(const JsonView& config, int hidden_size,
                     const LlamaReader::Defaults& defaults) {
  const int heads = read_size(config, "num_attention_heads", kMaxHeads);
  // A null is one for each head, whatever the family's default.
  const bool is_stated = config.find_including_null("num_key_value_heads").has_value();
  const int usual_kv_heads = defaults.kv_heads > 0 && !is_stated ? defaults.kv_heads : heads;
  const int usual_head_dim = defaults.head_dim > 0 ? defaults.head_dim : hidden_size / heads;
  const HeadShape shape{heads, read_size(config, "num_key_value_heads", kMaxHeads, usual_kv_heads),
                        config.find<int>("head_dim").value_or(usual_head_dim)};
  check_heads(config, shape);
  return shape;
}

std::string in_layer(int layer, const std::string& module) {
  return "model.layers." + std::to_string(layer) + "." + module;
}

}  // namespace

LlamaReader::LlamaReader(const JsonView& config, TensorFinder& tensors, const Defaults& defaults)
    : tensors_(tensors),
      vocab_size_(read_vocab_size(config)),
      hidden_size_(read_width(config, "hidden_size")),
      intermediate_size_(read_width(config, "intermediate_size")),
      layer_count_(read_size(config, "num_hidden_layers", kMaxLayers)),
      heads_(read_heads(config, hidden_size_, defaults)),
      positions_(read_positions(config,
                                read_length(config, "max_position_embeddings", defaults.context),
                                heads_.head_dim)),
      norm_epsilon_(static_cast<float>(read_positive(config, "rms_norm_eps", 1e-6))),
      tied_(read_switch(config, "tie_word_embeddings")) {
  const std::string activation = config.find<std::string>("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    config.fail_unsupported("hidden_act " + quote(activation) + " is not supported, only \"silu\"");
  }
}

Attention LlamaReader::attention(int layer, AttentionBiases biases) const {
  const auto linear = [&](const std::string& module, int outputs, int inputs, bool biased) {
    return tensors_.linear(in_layer(layer, "self_attn." + module), outputs, inputs, biased);
  };
  return {.norm = norm(layer, "input_layernorm", hidden_size_),
          .query = linear("q_proj", heads_.q_width(), hidden_size_, biases.qkv),
          .key = linear("k_proj", heads_.kv_width(), hidden_size_, biases.qkv),
          .value = linear("v_proj", heads_.kv_width(), hidden_size_, biases.qkv),
          .output = linear("o_proj", hidden_size_, heads_.q_width(), biases.output),
          .heads = heads_,
          .rope = positions_.rope};
}

Mlp LlamaReader::mlp(int layer, bool biased) const {
  const auto linear = [&](const std::string& module, int outputs, int inputs) {
    return tensors_.linear(in_layer(layer, "mlp." + module), outputs, inputs, biased);
  };
  return {.norm = norm(layer, "post_attention_layernorm", hidden_size_),
          .gate = linear("gate_proj", intermediate_size_, hidden_size_),
          .up = linear("up_proj", intermediate_size_, hidden_size_),
          .down = linear("down_proj", hidden_size_, intermediate_size_)};
}

Norm LlamaReader::norm(int layer, const std::string& module, int size) const {
  return tensors_.rms_norm(in_layer(layer, module), size, norm_epsilon_);
}

Model LlamaReader::model(const std::function<Layer(int)>& make_layer) const {
  Model model{.max_context = positions_.max_context};
  model.embedding.tokens =
      tensors_.token_table("model.embed_tokens.weight", vocab_size_, hidden_size_, tied_);
  for (int layer = 0; layer < layer_count_; ++layer) model.layers.push_back(make_layer(layer));
  model.head = {.norm = tensors_.rms_norm("model.norm", hidden_size_, norm_epsilon_),
                .weight = tensors_.head_weight(model.embedding.tokens, tied_)};
  return model;
}

GgufLayout llama_gguf_layout(std::string_view architecture) {
  GgufLayout layout{.architecture = architecture, .biases_optional = true};
  layout.numbers = {{"feed_forward_length", "intermediate_size"},
                    {"attention.layer_norm_rms_epsilon", "rms_norm_eps"}};
  layout.tensors = {{"token_embd.weight", "model.embed_tokens.weight"},
                    {"output_norm.weight", "model.norm.weight"},
                    {"output.weight", "lm_head.weight"}};
  layout.layer_modules = {
      {"attn_norm", "input_layernorm"},    {"attn_q", "self_attn.q_proj"},
      {"attn_k", "self_attn.k_proj"},      {"attn_v", "self_attn.v_proj"},
      {"attn_output", "self_attn.o_proj"}, {"ffn_norm", "post_attention_layernorm"},
      {"ffn_gate", "mlp.gate_proj"},       {"ffn_up", "mlp.up_proj"},
      {"ffn_down", "mlp.down_proj"}};
  return layout;
}

}  // namespace cria
