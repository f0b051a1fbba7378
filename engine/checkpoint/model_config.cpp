#include "engine/checkpoint/model_config.h"

#include <fmt/core.h>

#include <optional>

#include "engine/json_object.h"
#include "kernels/sampling.h"

namespace cria {
namespace {

// Far above any real model, and low enough that products of two sizes cannot overflow.
constexpr int kMaxWidth = 1 << 18;
constexpr int kMaxLayers = 1024;
constexpr int kMaxHeads = 1024;
constexpr int kMaxContext = 1 << 24;

int read_size(const JsonObject& json, const std::string& key, int most,
              std::optional<int> fallback = std::nullopt) {
  const int value = fallback ? json.find<int>(key).value_or(*fallback) : json.require<int>(key);
  if (value < 1 || value > most) {
    json.fail(fmt::format("{} must be from 1 to {}, got {}", key, most, value));
  }
  return value;
}

double read_positive(const JsonObject& json, const std::string& key,
                     std::optional<double> fallback = std::nullopt) {
  const double value =
      fallback ? json.find<double>(key).value_or(*fallback) : json.require<double>(key);
  if (value <= 0) json.fail(fmt::format("{} must be above 0, got {}", key, value));
  return value;
}

void refuse_other_architectures(const JsonObject& json) {
  const auto type = json.require<std::string>("model_type");
  if (type != "llama") {
    json.fail_unsupported(
        fmt::format("model_type {} is not supported; cria runs \"llama\" models", quote(type)));
  }
  const auto classes = json.find<std::vector<std::string>>("architectures");
  if (classes && !classes->empty() && !classes->front().ends_with("ForCausalLM")) {
    json.fail_unsupported(fmt::format("{} does not generate text; cria runs LlamaForCausalLM",
                                      quote(classes->front())));
  }
  if (json.find_raw("quantization_config") != nullptr) {
    json.fail_unsupported("quantised checkpoints are not supported; use bf16, f16 or f32 weights");
  }
  const std::string activation = json.find<std::string>("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    json.fail_unsupported(
        fmt::format("hidden_act {} is not supported, only \"silu\"", quote(activation)));
  }
  if (json.find<double>("partial_rotary_factor").value_or(1) != 1) {
    json.fail_unsupported("partial_rotary_factor is not supported");
  }
  for (const char* key : {"attention_bias", "mlp_bias"}) {
    if (json.find<bool>(key).value_or(false)) {
      json.fail_unsupported(fmt::format("{} is not supported", key));
    }
  }
}

HeadShape read_heads(const JsonObject& json, int hidden_size) {
  HeadShape shape;
  shape.heads = read_size(json, "num_attention_heads", kMaxHeads);
  shape.kv_heads = read_size(json, "num_key_value_heads", kMaxHeads, shape.heads);
  shape.head_dim = json.find<int>("head_dim").value_or(hidden_size / shape.heads);
  if (shape.heads % shape.kv_heads != 0) {
    json.fail(fmt::format("num_attention_heads ({}) is not a multiple of num_key_value_heads ({})",
                          shape.heads, shape.kv_heads));
  }
  if (shape.head_dim != 64 && shape.head_dim != 128) {
    json.fail_unsupported(
        fmt::format("head size {} is not supported, only 64 and 128", shape.head_dim));
  }
  return shape;
}

/// transformers 4 writes rope_theta beside rope_scaling; transformers 5 has rope_parameters.
RopeConfig read_rope(const JsonObject& json, int max_context) {
  RopeConfig rope;
  rope.theta = read_positive(json, "rope_theta", rope.theta);
  std::optional<JsonObject> nested = json.find_object("rope_scaling");
  if (!nested || nested->keys().empty()) nested = json.find_object("rope_parameters");
  if (!nested) return rope;

  rope.theta = read_positive(*nested, "rope_theta", rope.theta);
  const std::string kind = nested->find<std::string>("rope_type")
                               .value_or(nested->find<std::string>("type").value_or("default"));
  if (kind == "default") return rope;
  if (kind != "linear" && kind != "llama3") {
    nested->fail_unsupported(fmt::format(
        "RoPE scaling {} is not supported, only \"linear\" and \"llama3\"", quote(kind)));
  }
  rope.scaling = kind == "linear" ? RopeConfig::Scaling::linear : RopeConfig::Scaling::llama3;
  rope.factor = read_positive(*nested, "factor");
  if (rope.scaling == RopeConfig::Scaling::llama3) {
    rope.low_frequency_factor = read_positive(*nested, "low_freq_factor");
    rope.high_frequency_factor = read_positive(*nested, "high_freq_factor");
    rope.original_context =
        read_size(*nested, "original_max_position_embeddings", kMaxContext, max_context);
  }
  return rope;
}

int read_width(const JsonObject& json, const std::string& key) {
  const int width = read_size(json, key, kMaxWidth);
  // Kernels load 16 bytes of a row at a time.
  if (width % 8 != 0) {
    json.fail_unsupported(fmt::format("{} must be a multiple of 8, got {}", key, width));
  }
  return width;
}

}  // namespace

ModelConfig read_model_config(const std::filesystem::path& folder) {
  const JsonObject json = JsonObject::read(folder / "config.json");
  refuse_other_architectures(json);

  ModelConfig config;
  config.vocab_size = read_size(json, "vocab_size", kMaxVocabulary);
  config.hidden_size = read_width(json, "hidden_size");
  config.intermediate_size = read_width(json, "intermediate_size");
  config.layers = read_size(json, "num_hidden_layers", kMaxLayers);
  config.attention = read_heads(json, config.hidden_size);
  config.max_context = read_size(json, "max_position_embeddings", kMaxContext, 2048);
  config.norm_epsilon = static_cast<float>(read_positive(json, "rms_norm_eps", 1e-6));
  config.rope = read_rope(json, config.max_context);
  config.tied_embeddings = json.find<bool>("tie_word_embeddings").value_or(false);
  return config;
}

}  // namespace cria
