#include "engine/checkpoint/model_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/checkpoint/config_values.h"
#include "kernels/sampling.h"

namespace cria {
namespace {

// Far above any real model, and low enough that products of two sizes cannot overflow.
constexpr int kMaxWidth = 1 << 18;
constexpr int kMaxLayers = 1024;
constexpr int kMaxHeads = 1024;

int read_width(const JsonObject& json, const std::string& key,
               std::optional<int> fallback = std::nullopt) {
  const int width = read_size(json, key, kMaxWidth, fallback);
  // Kernels load 16 bytes of a row at a time.
  if (width % 8 != 0) {
    json.fail_unsupported(fmt::format("{} must be a multiple of 8, got {}", key, width));
  }
  return width;
}

/// For the keys whose null means something other than their default.
int read_nullable_size(const JsonObject& json, const std::string& key, int most, int if_missing,
                       int if_null) {
  if (json.find_raw(key) != nullptr) return read_size(json, key, most);
  return std::ranges::count(json.keys(), key) == 0 ? if_missing : if_null;
}

bool read_switch(const JsonObject& json, const std::string& key) {
  return json.find<bool>(key).value_or(false);
}

/// Refuses each of these switches unless it is absent or has the value beside it.
void require_switches(const JsonObject& json,
                      std::initializer_list<std::pair<const char*, bool>> switches) {
  for (const auto& [key, built] : switches) {
    if (json.find<bool>(key).value_or(built) == built) continue;
    json.fail_unsupported(fmt::format("{} {} is not supported", key, !built));
  }
}

void check_heads(const JsonObject& json, const HeadShape& shape) {
  if (shape.heads % shape.kv_heads != 0) {
    json.fail(fmt::format("num_attention_heads ({}) is not a multiple of num_key_value_heads ({})",
                          shape.heads, shape.kv_heads));
  }
  if (shape.head_dim != 64 && shape.head_dim != 128) {
    json.fail_unsupported(
        fmt::format("head size {} is not supported, only 64 and 128", shape.head_dim));
  }
}

/// Unless layer_types says otherwise, the layers from `first_sliding` on have the window.
std::vector<int> read_windows(const JsonObject& json, int layers, bool enabled, int first_sliding) {
  const int window =
      enabled ? read_nullable_size(json, "sliding_window", kMaxContext, 4096, /*if_null=*/0) : 0;
  const auto types = json.find<std::vector<std::string>>("layer_types");
  if (types && std::ssize(*types) != layers) {
    json.fail(fmt::format("layer_types has {} entries for {} layers", types->size(), layers));
  }
  std::vector<int> windows(layers);
  for (int layer = 0; layer < layers; ++layer) {
    if (!types) {
      if (layer >= first_sliding) windows[layer] = window;
    } else if ((*types)[layer] == kSlidingLayer) {
      if (window == 0) json.fail("layer_types has sliding_attention, but the window is turned off");
      windows[layer] = window;
    } else if ((*types)[layer] != kFullLayer) {
      json.fail_unsupported(fmt::format("layer type {} is not supported, only {} and {}",
                                        quote((*types)[layer]), kFullLayer, kSlidingLayer));
    }
  }
  return windows;
}

/// What a family's missing keys mean. 0 is worked out from the other sizes.
struct Defaults {
  int context = 0;
  int kv_heads = 0;
  int head_dim = 0;
};

/// What Llama, Mistral and Qwen share.
ModelConfig read_rotary_model(const JsonObject& json, const Defaults& defaults) {
  const std::string activation = json.find<std::string>("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    json.fail_unsupported(
        fmt::format("hidden_act {} is not supported, only \"silu\"", quote(activation)));
  }
  ModelConfig config;
  config.hidden_size = read_width(json, "hidden_size");
  config.intermediate_size = read_width(json, "intermediate_size");
  config.layers = read_size(json, "num_hidden_layers", kMaxLayers);
  auto& [heads, kv_heads, head_dim] = config.attention;
  heads = read_size(json, "num_attention_heads", kMaxHeads);
  kv_heads = read_nullable_size(json, "num_key_value_heads", kMaxHeads,
                                defaults.kv_heads > 0 ? defaults.kv_heads : heads, heads);
  head_dim = json.find<int>("head_dim")
                 .value_or(defaults.head_dim > 0 ? defaults.head_dim : config.hidden_size / heads);
  config.max_context = read_size(json, "max_position_embeddings", kMaxContext, defaults.context);
  config.norm_epsilon = static_cast<float>(read_positive(json, "rms_norm_eps", 1e-6));
  config.tied_embeddings = read_switch(json, "tie_word_embeddings");
  config.rope = read_rope(json, config.max_context);
  if (config.rope.scaling == RopeConfig::Scaling::yarn) {
    // People turn yarn on to get a longer context, and leave max_position_embeddings as it was.
    const double stretched = std::round(config.rope.original_context * config.rope.factor);
    config.max_context =
        static_cast<int>(std::clamp<double>(stretched, config.max_context, kMaxContext));
  }
  return config;
}

ModelConfig read_llama(const JsonObject& json) {
  ModelConfig config = read_rotary_model(json, {.context = 2048});
  config.qkv_bias = config.output_bias = read_switch(json, "attention_bias");
  config.mlp_bias = read_switch(json, "mlp_bias");
  return config;
}

ModelConfig read_mistral(const JsonObject& json) {
  ModelConfig config = read_rotary_model(json, {.context = 131072, .kv_heads = 8});
  config.windows = read_windows(json, config.layers, /*enabled=*/true, /*first_sliding=*/0);
  return config;
}

ModelConfig read_qwen(const JsonObject& json, int head_dim) {
  ModelConfig config =
      read_rotary_model(json, {.context = 32768, .kv_heads = 32, .head_dim = head_dim});
  config.windows = read_windows(json, config.layers, read_switch(json, "use_sliding_window"),
                                json.find<int>("max_window_layers").value_or(28));
  return config;
}

ModelConfig read_qwen2(const JsonObject& json) {
  ModelConfig config = read_qwen(json, /*head_dim=*/0);
  config.qkv_bias = true;
  return config;
}

ModelConfig read_qwen3(const JsonObject& json) {
  ModelConfig config = read_qwen(json, /*head_dim=*/128);
  config.qkv_bias = config.output_bias = read_switch(json, "attention_bias");
  config.head_norms = true;
  return config;
}

ModelConfig read_gpt2(const JsonObject& json) {
  const std::string activation = json.find<std::string>("activation_function").value_or("gelu_new");
  if (activation != "gelu_new" && activation != "gelu_fast" && activation != "gelu_pytorch_tanh") {
    json.fail_unsupported(fmt::format(
        "activation_function {} is not supported, only gelu_new, gelu_fast and gelu_pytorch_tanh",
        quote(activation)));
  }
  require_switches(json, {{"scale_attn_weights", true},
                          {"scale_attn_by_inverse_layer_idx", false},
                          {"add_cross_attention", false}});
  // In transformers, the name that other families use overrides GPT-2's own.
  const auto key = [&](const char* own, const char* common) {
    return json.find_raw(common) != nullptr ? common : own;
  };
  ModelConfig config{.norm = ModelConfig::Norm::layer,
                     .activation = ModelConfig::Activation::gelu,
                     .learned_positions = true,
                     .qkv_bias = true,
                     .output_bias = true,
                     .mlp_bias = true};
  config.hidden_size = read_width(json, key("n_embd", "hidden_size"));
  config.intermediate_size = read_width(json, "n_inner", 4 * config.hidden_size);
  config.layers = read_size(json, key("n_layer", "num_hidden_layers"), kMaxLayers);
  const int heads = read_size(json, key("n_head", "num_attention_heads"), kMaxHeads);
  if (config.hidden_size % heads != 0) {
    json.fail(
        fmt::format("n_embd ({}) is not a multiple of n_head ({})", config.hidden_size, heads));
  }
  config.attention = {heads, heads, config.hidden_size / heads};
  config.max_context =
      read_size(json, key("n_positions", "max_position_embeddings"), kMaxContext, 1024);
  config.norm_epsilon = static_cast<float>(read_positive(json, "layer_norm_epsilon", 1e-5));
  config.tied_embeddings = json.find<bool>("tie_word_embeddings").value_or(true);
  return config;
}

struct Family {
  const char* model_type;
  const char* generating_class;
  ModelConfig (*read)(const JsonObject&);
};

// transformers saves a Mistral with layer_types as a "ministral".
constexpr Family kFamilies[] = {{"llama", "LlamaForCausalLM", read_llama},
                                {"mistral", "MistralForCausalLM", read_mistral},
                                {"ministral", "MinistralForCausalLM", read_mistral},
                                {"qwen2", "Qwen2ForCausalLM", read_qwen2},
                                {"qwen3", "Qwen3ForCausalLM", read_qwen3},
                                {"gpt2", "GPT2LMHeadModel", read_gpt2}};

const Family& find_family(const JsonObject& json) {
  const auto type = json.require<std::string>("model_type");
  std::string supported;
  for (const Family& family : kFamilies) {
    if (type == family.model_type) return family;
    supported += fmt::format("{}{}", supported.empty() ? "" : ", ", family.model_type);
  }
  json.fail_unsupported(
      fmt::format("model_type {} is not supported; cria runs {}", quote(type), supported));
}

/// What transformers heeds whatever the family.
void check_common_keys(const JsonObject& json, const std::filesystem::path& folder) {
  require_switches(json, {{"is_causal", true}, {"is_encoder_decoder", false}});
  const std::optional<JsonObject> per_layer = json.find_object("per_layer_config");
  if (per_layer && !per_layer->keys().empty()) {
    json.fail_unsupported("per_layer_config is not supported");
  }
  std::error_code ignored;
  const std::string weights = std::filesystem::exists(folder / "model.safetensors", ignored)
                                  ? "model.safetensors"
                                  : "model.safetensors.index.json";
  if (json.find<std::string>("transformers_weights").value_or(weights) != weights) {
    json.fail_unsupported("transformers_weights names another file than " + weights);
  }
}

}  // namespace

ModelConfig read_model_config(const std::filesystem::path& folder) {
  const JsonObject json = JsonObject::read(folder / "config.json");
  const Family& family = find_family(json);
  const auto classes = json.find<std::vector<std::string>>("architectures");
  if (classes && !classes->empty() && !classes->front().ends_with("ForCausalLM") &&
      classes->front() != family.generating_class) {
    json.fail_unsupported(fmt::format("{} does not generate text; cria runs {}",
                                      quote(classes->front()), family.generating_class));
  }
  if (json.find_raw("quantization_config") != nullptr) {
    json.fail_unsupported("quantised checkpoints are not supported; use bf16, f16 or f32 weights");
  }
  check_common_keys(json, folder);
  ModelConfig config = family.read(json);
  config.architecture = family.model_type;
  config.vocab_size = read_size(json, "vocab_size", kMaxVocabulary);
  check_heads(json, config.attention);
  return config;
}

}  // namespace cria
