#include "tools/bench/model_shape.h"

#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>

#include <algorithm>
#include <stdexcept>

#include "engine/base/json_writer.h"
#include "engine/checkpoint/source.h"

namespace cria::bench {
namespace {

class MadeUpSource final : public Source {
 public:
  MadeUpSource(std::string_view config, const TensorMaker& make)
      : config_(config, ErrorCode::invalid_checkpoint, "config.json"), make_(make) {}

  [[nodiscard]] std::string name() const override { return "a made-up checkpoint"; }
  JsonView settings() override { return config_.root(); }
  JsonView generation_settings() override { return config_.root(); }
  std::vector<std::string> tensor_names() override { return {}; }
  Tensor tensor(const std::string& name, int rows, int columns) override {
    return make_(name, rows, columns);
  }
  TextModel text_model(std::string_view) override { return {}; }

 private:
  JsonDocument config_;
  const TensorMaker& make_;
};

boost::json::object gpt2_keys(const ModelShape& shape) {
  return {{"n_embd", shape.hidden_size},      {"n_inner", shape.intermediate_size},
          {"n_layer", shape.layers},          {"n_head", shape.attention.heads},
          {"n_positions", shape.max_context}, {"layer_norm_epsilon", shape.norm_epsilon}};
}

boost::json::object llama_keys(const ModelShape& shape) {
  boost::json::object keys = {{"hidden_size", shape.hidden_size},
                              {"intermediate_size", shape.intermediate_size},
                              {"num_hidden_layers", shape.layers},
                              {"num_attention_heads", shape.attention.heads},
                              {"num_key_value_heads", shape.attention.kv_heads},
                              {"head_dim", shape.attention.head_dim},
                              {"max_position_embeddings", shape.max_context},
                              {"rms_norm_eps", shape.norm_epsilon},
                              {"rope_theta", shape.rope.theta},
                              {"attention_bias", shape.attention_bias},
                              {"mlp_bias", shape.mlp_bias}};
  if (shape.rope.scaling == Rope::Scaling::yarn) {
    keys["rope_scaling"] = {{"type", "yarn"},
                            {"factor", shape.rope.factor},
                            {"original_max_position_embeddings", shape.rope.original_context},
                            {"attention_factor", shape.rope.attention_factor}};
  }
  if (shape.routing.experts > 0) {
    keys["num_experts"] = shape.routing.experts;
    keys["num_experts_per_tok"] = shape.routing.chosen;
    keys["top_k_experts"] = shape.routing.chosen;
    keys["norm_topk_prob"] = shape.routing.renormalises;
    keys["moe_intermediate_size"] = shape.intermediate_size;
  }
  if (shape.windows.empty()) return keys;
  boost::json::array types;
  for (const int window : shape.windows) {
    types.emplace_back(window > 0 ? "sliding_attention" : "full_attention");
  }
  keys["layer_types"] = types;
  keys["use_sliding_window"] = true;
  keys["sliding_window"] = std::ranges::max(shape.windows);
  return keys;
}

}  // namespace

ModelShape named_shape(std::string_view name) {
  ModelShape shape{.vocab_size = 128256, .max_context = 131072, .rope = {.theta = 5e5}};
  if (name == "smollm2-135m") {
    shape.vocab_size = 49152;
    shape.hidden_size = 576;
    shape.intermediate_size = 1536;
    shape.layers = 30;
    shape.attention = {9, 3, 64};
    shape.tied_embeddings = true;
  } else if (name == "llama-3.2-1b") {
    shape.hidden_size = 2048;
    shape.intermediate_size = 8192;
    shape.layers = 16;
    shape.attention = {32, 8, 64};
    shape.tied_embeddings = true;
  } else if (name == "llama-3.1-8b") {
    shape.hidden_size = 4096;
    shape.intermediate_size = 14336;
    shape.layers = 32;
    shape.attention = {32, 8, 128};
  } else if (name == "gemma-3-12b") {
    shape.architecture = "gemma3_text";
    shape.vocab_size = 262208;
    shape.hidden_size = 3840;
    shape.intermediate_size = 15360;
    shape.layers = 48;
    shape.attention = {16, 8, 256};
    shape.tied_embeddings = true;
    shape.more_keys = R"({"sliding_window": 1024})";
  } else if (name == "qwen3-30b-a3b") {
    shape.architecture = "qwen3_moe";
    shape.vocab_size = 151936;
    shape.hidden_size = 2048;
    shape.intermediate_size = 768;
    shape.layers = 48;
    shape.attention = {32, 4, 128};
    shape.routing = {.experts = 128, .chosen = 8};
  } else {
    throw std::invalid_argument("no shape has the name " + std::string(name));
  }
  return shape;
}

std::string config_json(const ModelShape& shape) {
  boost::json::object keys = shape.architecture == "gpt2" ? gpt2_keys(shape) : llama_keys(shape);
  keys["model_type"] = shape.architecture;
  keys["vocab_size"] = shape.vocab_size;
  keys["tie_word_embeddings"] = shape.tied_embeddings;
  if (!shape.more_keys.empty()) {
    const boost::json::value more = boost::json::parse(shape.more_keys);
    for (const auto& [key, value] : more.as_object()) keys[key] = value;
  }
  return write_json(keys);
}

Tensor shape_only(const std::string&, int rows, int columns) {
  return {nullptr, Dtype::bf16, std::max(rows, 1), columns};
}

Checkpoint made_up_checkpoint(std::string_view config, const TensorMaker& make) {
  MadeUpSource source(config, make);
  return read_checkpoint(source);
}

}  // namespace cria::bench
