#include "engine/checkpoint/families/llama_reader.h"

namespace cria {
namespace {

void require_activation(const JsonView& config, Mlp::Activation activation) {
  const bool is_silu = activation == Mlp::Activation::swiglu;
  const std::string key = is_silu ? "hidden_act" : "hidden_activation";
  const std::string built = is_silu ? "silu" : "gelu_pytorch_tanh";
  const std::string stated = config.find<std::string>(key).value_or(built);
  if (stated == built || stated == (is_silu ? "swish" : "gelu_new")) return;
  config.fail_unsupported(key + " " + quote(stated) + " is not supported, only " + quote(built));
}

HeadShape read_heads(const JsonView& config, int hidden_size,
                     const LlamaReader::Defaults& defaults) {
  const int heads =
      read_size(config, "num_attention_heads", kMaxHeads, unless_zero(defaults.heads));
  // A null is one for each head, whatever the family's default.
  const bool is_stated = config.find_including_null("num_key_value_heads").has_value();
  const int usual_kv_heads = defaults.kv_heads > 0 && !is_stated ? defaults.kv_heads : heads;
  const int usual_head_dim = defaults.head_dim > 0 ? defaults.head_dim : hidden_size / heads;
  const HeadShape shape{heads, read_size(config, "num_key_value_heads", kMaxHeads, usual_kv_heads),
                        config.find<int>("head_dim").value_or(usual_head_dim)};
  check_heads(config, shape);
  return shape;
}

}  // namespace

std::string in_layer(int layer, const std::string& name) {
  return "model.layers." + std::to_string(layer) + "." + name;
}

LlamaReader::LlamaReader(const JsonView& config, TensorFinder& tensors, const Defaults& defaults)
    : config_(config),
      tensors_(tensors),
      vocab_size_(read_vocab_size(config, unless_zero(defaults.vocab_size))),
      hidden_size_(read_width(config, "hidden_size")),
      intermediate_size_(read_width(config, "intermediate_size")),
      layer_count_(read_size(config, "num_hidden_layers", kMaxLayers)),
      heads_(read_heads(config, hidden_size_, defaults)),
      positions_(read_positions(config,
                                read_length(config, "max_position_embeddings", defaults.context),
                                heads_.head_dim, defaults.rope)),
      norm_epsilon_(
          static_cast<float>(read_positive(config, "rms_norm_eps", defaults.norm_epsilon))),
      tied_(config.find<bool>("tie_word_embeddings").value_or(defaults.tied)),
      activation_(defaults.activation),
      is_fused_(defaults.is_fused) {
  require_activation(config, activation_);
}

Attention LlamaReader::attention(int layer, AttentionBiases biases, const HeadShape& heads,
                                 int kv_parts) const {
  const auto linear = [&](const std::string& module, int outputs, int inputs, bool biased) {
    return tensors_.linear(in_layer(layer, "self_attn." + module), outputs, inputs, biased);
  };
  const int queries = heads.q_width();
  const int keys = heads.kv_width();
  const Tensor qkv = fused_matrix(layer, "self_attn.qkv_proj", heads.qkv_width());
  const auto input = [&](const char* module, int first, int count) {
    return is_fused_ ? Linear{some_rows(qkv, first, count)}
                     : linear(module, count, hidden_size_, biases.qkv);
  };
  return {.norm = norm(layer, "input_layernorm", hidden_size_),
          .query = input("q_proj", 0, queries),
          .key = kv_parts > 0 ? input("k_proj", queries, keys) : Linear(),
          .value = kv_parts > 1 ? input("v_proj", queries + keys, keys) : Linear(),
          .output = linear("o_proj", hidden_size_, queries, biases.output),
          .heads = heads,
          .rope = positions_.rope};
}

Mlp LlamaReader::mlp(int layer, bool biased, int widening) const {
  const int width = widening * intermediate_size_;
  const auto linear = [&](const std::string& module, int outputs, int inputs) {
    return tensors_.linear(in_layer(layer, "mlp." + module), outputs, inputs, biased);
  };
  const Tensor both = fused_matrix(layer, "mlp.gate_up_proj", 2 * width);
  const auto input = [&](const char* module, int first) {
    return is_fused_ ? Linear{some_rows(both, first, width)} : linear(module, width, hidden_size_);
  };
  return {.norm = norm(layer, "post_attention_layernorm", hidden_size_),
          .gate = input("gate_proj", 0),
          .up = input("up_proj", width),
          .down = linear("down_proj", hidden_size_, width),
          .activation = activation_};
}

Tensor LlamaReader::fused_matrix(int layer, const std::string& module, int rows) const {
  if (!is_fused_) return {};
  return tensors_.matrix(in_layer(layer, module + ".weight"), rows, hidden_size_);
}

Experts LlamaReader::experts(int layer, const ExpertSizes& sizes, const std::string& module) const {
  const std::string name = in_layer(layer, module);
  return {.norm = norm(layer, "post_attention_layernorm", hidden_size_),
          .router = tensors_.matrix(name + ".gate.weight", sizes.count, hidden_size_),
          .chosen = sizes.chosen,
          .experts = find_experts(config_, tensors_, name + ".experts", sizes, hidden_size_),
          .activation = activation_};
}

Norm LlamaReader::norm(int layer, const std::string& module, int size) const {
  return tensors_.rms_norm(in_layer(layer, module), size, norm_epsilon_);
}

Model LlamaReader::model(const std::function<Layer(int)>& make_layer) const {
  Model model{.max_context = positions_.max_context, .long_context = positions_.long_context};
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
