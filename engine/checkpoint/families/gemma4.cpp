// Gemma 3 with larger heads in its full layers, a norm on the values, and a gain on each layer's
// result. The small models add an embedding for each layer, and their last layers read earlier
// ones' keys and values. The routed one has experts beside each MLP.

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include <cmath>
#include <numbers>

#include "engine/base/parsing.h"
#include "engine/checkpoint/families/gemma_reader.h"
#include "engine/checkpoint/gguf/keys.h"
#include "engine/checkpoint/gguf/settings.h"

namespace cria::families {
namespace {

constexpr int kGemma4WindowPeriod = 6;
constexpr RopeStyle kLocalRope{.layer_type = RopeStyle::LayerType::sliding};
constexpr RopeStyle kFullRope{
    .theta = 1e6, .turned_share = 0.25, .layer_type = RopeStyle::LayerType::full};
// Only a GGUF file's settings have this key: its tensors alone show where keys serve as values.
constexpr const char* kOptionalValues = "values_are_optional";

/// per_layer_config, or in its absence the older keys for the full layers.
std::vector<HeadShape> read_layer_heads(const JsonView& config, const HeadShape& usual,
                                        const std::vector<int>& windows) {
  std::vector<HeadShape> all(windows.size(), usual);
  if (!config.find_including_null("per_layer_config")) {
    HeadShape full{usual.heads, usual.kv_heads, config.find<int>("global_head_dim").value_or(512)};
    if (read_switch(config, "attention_k_eq_v")) {
      full.kv_heads = read_size(config, "num_global_key_value_heads", kMaxHeads, usual.kv_heads);
    }
    check_heads(config, full);
    std::ranges::transform(windows, all.begin(),
                           [&](int window) { return window > 0 ? usual : full; });
  } else if (const std::optional<JsonView> stated = config.find("per_layer_config")) {
    for (const auto& [number, own] : stated->members()) {
      const size_t layer = parse_number<size_t>(number).value_or(all.size());
      if (layer >= all.size()) own.reject("is not the number of a layer");
      for (const auto& [key, value] : own.members()) {
        if (key == "head_dim" || key == "num_key_value_heads") continue;
        own.fail_unsupported(quote(key) + " is not supported for a single layer");
      }
      all[layer] = {usual.heads, read_size(own, "num_key_value_heads", kMaxHeads, usual.kv_heads),
                    own.find<int>("head_dim").value_or(usual.head_dim)};
      check_heads(own, all[layer]);
    }
  }
  return all;
}

class Gemma4Reader {
 public:
  Gemma4Reader(const JsonView& config, TensorFinder& tensors)
      : config_(config),
        tensors_(tensors),
        is_unified_(config.find<std::string>("model_type") == "gemma4_unified_text"),
        llama_(config, tensors, gemma_defaults(is_unified_ ? 262144 : 131072, 262144, kLocalRope)),
        width_(llama_.hidden_size()),
        layers_(llama_.layer_count()),
        windows_(read_windows(config, layers_, read_window(config, is_unified_ ? 1024 : 512),
                              [](int layer) { return (layer + 1) % kGemma4WindowPeriod != 0; })),
        own_caches_(layers_ - read_count(config, "num_kv_shared_layers", layers_ - 1)) {
    windows_.back() = 0;
    heads_ = read_layer_heads(config, llama_.heads(), windows_);
    // Where it is "vision", text is still causal.
    if (config.find<std::string>("use_bidirectional_attention") == "all") {
      config.fail_unsupported("use_bidirectional_attention 'all' is not supported");
    }
    if (is_unified_) return;
    if (config.find<int>("hidden_size_per_layer_input") != 0) {
      input_width_ = read_width(config, "hidden_size_per_layer_input", 256);
    }
    if (read_switch(config, "enable_moe_block")) {
      expert_sizes_ = read_expert_sizes(config, "top_k_experts", "moe_intermediate_size", {});
    }
  }

  [[nodiscard]] Model model() const {
    Model model = llama_.model([&](int layer) { return make_layer(layer); });
    model.embedding.multiplier = std::sqrt(static_cast<float>(width_));
    model.head.soft_cap = static_cast<float>(read_soft_cap(config_, "final_logit_softcapping", 0));
    if (input_width_ > 0) {
      Layer& first = model.layers.front();
      first.insert(first.begin(), layer_embeddings(model.vocab_size()));
    }
    return model;
  }

 private:
  [[nodiscard]] Layer make_layer(int layer) const {
    const bool is_wide = layer >= own_caches_ && read_switch(config_, "use_double_wide_mlp");
    Mlp mlp = llama_.mlp(layer, /*biased=*/false, is_wide ? 2 : 1);
    mlp.norm = llama_.norm(layer, "pre_feedforward_layernorm", width_);
    mlp.output_norm = llama_.norm(layer, "post_feedforward_layernorm", width_);
    const Tensor gain = tensors_.vector(in_layer(layer, "layer_scalar"), 1);
    if (input_width_ == 0) mlp.residual_gain = gain;

    Layer blocks{attention(layer)};
    if (expert_sizes_) {
      blocks.emplace_back(experts_beside(layer, mlp));
    } else {
      shrink(mlp);
      blocks.emplace_back(mlp);
    }
    if (input_width_ > 0) blocks.emplace_back(layer_input(layer, gain));
    return blocks;
  }

  [[nodiscard]] Attention attention(int layer) const {
    const HeadShape& heads = heads_[layer];
    const bool slides = windows_[layer] > 0;
    const bool lacks_values = read_switch(config_, kOptionalValues)
                                  ? !tensors_.has(in_layer(layer, "self_attn.v_proj.weight"))
                                  : !slides && read_switch(config_, "attention_k_eq_v");
    const int kv_parts = layer >= own_caches_ ? 0 : lacks_values ? 1 : 2;
    const bool biased = read_switch(config_, "attention_bias");
    Attention block = llama_.attention(layer, {.qkv = biased, .output = biased}, heads, kv_parts);
    block.query_norm = llama_.norm(layer, "self_attn.q_norm", heads.head_dim);
    if (kv_parts > 0) {
      block.key_norm = llama_.norm(layer, "self_attn.k_norm", heads.head_dim);
    } else {
      block.cache_of = cache_owner(layer);
      // Checkpoints hold them all the same.
      for (const char* unused : {"k_proj", "v_proj", "k_norm"}) {
        tensors_.pass_over(in_layer(layer, fmt::format("self_attn.{}.", unused)));
      }
    }
    block.normalises_values = true;
    block.rope = read_positions(config_, llama_.max_context(), heads.head_dim,
                                slides ? kLocalRope : kFullRope)
                     .rope;
    block.score_multiplier = 1;
    block.window = windows_[layer];
    block.output_norm = llama_.norm(layer, "post_attention_layernorm", width_);
    shrink(block);
    return block;
  }

  /// The last layer of its type that has a cache.
  [[nodiscard]] int cache_owner(int layer) const {
    int owner = own_caches_ - 1;
    while (owner >= 0 && windows_[owner] != windows_[layer]) --owner;
    if (owner >= 0 && heads_[owner] == heads_[layer]) return owner;
    config_.fail(fmt::format(
        "num_kv_shared_layers leaves layer {} no earlier one like it to share keys with", layer));
  }

  [[nodiscard]] Experts experts_beside(int layer, Mlp mlp) const {
    Experts block{
        .norm = llama_.norm(layer, "pre_feedforward_layernorm_2", width_),
        .router_norm = {.gain = tensors_.vector(in_layer(layer, "router.scale"), width_),
                        .epsilon = mlp.norm.epsilon},
        .router =
            tensors_.matrix(in_layer(layer, "router.proj.weight"), expert_sizes_->count, width_),
        .chosen = expert_sizes_->chosen,
        .expert_gains =
            tensors_.vector(in_layer(layer, "router.per_expert_scale"), expert_sizes_->count),
        .experts =
            find_experts(config_, tensors_, in_layer(layer, "experts"), *expert_sizes_, width_),
        .activation = Mlp::Activation::geglu,
        .hidden_multiplier = kGemmaShrink};
    block.router_norm.gain.multiplier = 1 / std::sqrt(static_cast<float>(width_));
    Experts::Shared& shared = block.shared.emplace(Experts::Shared{});
    shared.routed_norm = of_shrunken(llama_.norm(layer, "post_feedforward_layernorm_2", width_));
    shared.output_norm =
        std::exchange(mlp.output_norm, llama_.norm(layer, "post_feedforward_layernorm_1", width_));
    shared.residual_gain = std::exchange(mlp.residual_gain, {});
    shrink(mlp);
    shared.mlp = mlp;
    return block;
  }

  [[nodiscard]] LayerEmbeddings layer_embeddings(int vocab_size) const {
    constexpr const char* kRows = "vocab_size_per_layer_input";
    const int rows = read_size(config_, kRows, INT32_MAX, 262144);
    if (rows < vocab_size) config_.fail(fmt::format("{} is less than vocab_size", kRows));
    const int all = layers_ * input_width_;
    // The two terms are averaged so as to keep their variance.
    constexpr float kEach = kGemmaShrink / std::numbers::sqrt2_v<float>;
    LayerEmbeddings block{
        .tokens = tensors_.matrix("model.embed_tokens_per_layer.weight", rows, all),
        .token_multiplier = kEach * std::sqrt(static_cast<float>(input_width_)),
        .projection = tensors_.matrix("model.per_layer_model_projection.weight", all, width_),
        .projection_multiplier = 1 / std::sqrt(static_cast<float>(width_)),
        .norm = tensors_.rms_norm("model.per_layer_projection_norm", input_width_,
                                  llama_.norm_epsilon())};
    block.norm.gain.multiplier = kEach;
    return block;
  }

  [[nodiscard]] LayerInput layer_input(int layer, const Tensor& residual_gain) const {
    return {layer,
            tensors_.matrix(in_layer(layer, "per_layer_input_gate.weight"), input_width_, width_),
            tensors_.linear(in_layer(layer, "per_layer_projection"), width_, input_width_,
                            /*biased=*/false),
            of_shrunken(llama_.norm(layer, "post_per_layer_input_norm", width_)), residual_gain};
  }

  const JsonView& config_;
  TensorFinder& tensors_;
  bool is_unified_;  // the 12B model's class, which has other defaults and none of the additions
  LlamaReader llama_;
  int width_;
  int layers_;
  std::vector<int> windows_;
  int own_caches_;  // the first layers, which have keys and values of their own
  std::vector<HeadShape> heads_;
  int input_width_ = 0;
  std::optional<ExpertSizes> expert_sizes_;
};

Model read_gemma4(const JsonView& config, TensorFinder& tensors) {
  return Gemma4Reader(config, tensors).model();
}

void adjust_gemma4(const gguf::Keys& keys, boost::json::object& config) {
  const int layers = config.at("num_hidden_layers").to_number<int>();
  boost::json::object each;
  for (const HeadShape& heads : gguf::read_layer_heads(keys)) {
    const std::string layer = std::to_string(each.size());
    each[layer] = {{"head_dim", heads.head_dim}, {"num_key_value_heads", heads.kv_heads}};
  }
  config["per_layer_config"] = each;
  const std::vector<int> widths = keys.sizes("feed_forward_length", layers, kMaxWidth);
  config["intermediate_size"] = widths.front();
  config["use_double_wide_mlp"] = widths.back() != widths.front();
  config["enable_moe_block"] = config.contains("num_experts");
  config.emplace("hidden_size_per_layer_input", 0);
  const int vocab_size = config.at("vocab_size").to_number<int>();
  config["vocab_size_per_layer_input"] = vocab_size;
  config[kOptionalValues] = true;
}

}  // namespace

Family gemma4() {
  GgufLayout gguf = gemma_gguf_layout("gemma4", kGemma4WindowPeriod);
  std::erase_if(gguf.numbers, [](const auto& key) { return key.gguf == "feed_forward_length"; });
  gguf.numbers.insert(gguf.numbers.end(),
                      {{"rope.freq_base_swa", "rope_local_base_freq", /*required=*/false},
                       {"attention.shared_kv_layers", "num_kv_shared_layers", false},
                       {"embedding_length_per_layer_input", "hidden_size_per_layer_input", false},
                       {"expert_count", "num_experts", false},
                       {"expert_used_count", "top_k_experts", false},
                       {"expert_feed_forward_length", "moe_intermediate_size", false}});
  gguf.has_heads_by_layer = true;
  gguf.adjust = adjust_gemma4;
  gguf.tensors.insert(gguf.tensors.end(),
                      {{"per_layer_token_embd.weight", "model.embed_tokens_per_layer.weight"},
                       {"per_layer_model_proj.weight", "model.per_layer_model_projection.weight"},
                       {"per_layer_proj_norm.weight", "model.per_layer_projection_norm.weight"}});
  gguf.layer_modules.insert(gguf.layer_modules.end(),
                            {{"attn_q_norm", "self_attn.q_norm"},
                             {"attn_k_norm", "self_attn.k_norm"},
                             {"pre_ffw_norm_2", "pre_feedforward_layernorm_2"},
                             {"post_ffw_norm_1", "post_feedforward_layernorm_1"},
                             {"post_ffw_norm_2", "post_feedforward_layernorm_2"},
                             {"ffn_gate_inp", "router.proj"},
                             {"inp_gate", "per_layer_input_gate"},
                             {"proj", "per_layer_projection"},
                             {"post_norm", "post_per_layer_input_norm"}});
  gguf.layer_tensors = {{"layer_output_scale.weight", "layer_scalar"},
                        {"ffn_gate_inp.scale", "router.scale"},
                        {"ffn_down_exps.scale", "router.per_expert_scale"},
                        {"ffn_gate_exps.weight", "experts.gate_proj"},
                        {"ffn_up_exps.weight", "experts.up_proj"},
                        {"ffn_gate_up_exps.weight", "experts.gate_up_proj"},
                        {"ffn_down_exps.weight", "experts.down_proj"}};
  return {.model_types = {"gemma4_text", "gemma4_unified_text"},
          .generating_class = "Gemma4ForCausalLM",
          .read = read_gemma4,
          .gguf = gguf,
          .multimodal_types = {"gemma4", "gemma4_unified"},
          .reads_per_layer_config = true};
}

}  // namespace cria::families
