#include "engine/checkpoint/gguf/settings.h"

#include <boost/json/value.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <tuple>
#include <utility>

#include "engine/base/json_writer.h"
#include "engine/checkpoint/gguf/tensor_names.h"

namespace cria::gguf {
namespace {

using boost::json::object;

constexpr std::string_view kWindow = "attention.sliding_window";
constexpr std::string_view kWindowPattern = "attention.sliding_window_pattern";
constexpr std::string_view kLocalHeadDim = "attention.key_length_swa";
constexpr std::string_view kExpertCount = "expert_count";
constexpr std::string_view kRopePattern = "attention.rope_pattern";

// What llama.cpp does for some architectures, each with the number that turns it off. A family's
// layout may take one up.
constexpr std::pair<std::string_view, double> kUnbuilt[] = {
    {"attention.clamp_kqv", 0},
    {"attention.max_alibi_bias", 0},
    {"attention.scale", 0},
    {"attention.shared_kv_layers", 0},
    {"attention.temperature_scale", 0},
    {"attn_logit_softcapping", 0},
    {"embedding_scale", 0},
    {kExpertCount, 0},
    {"expert_gating_func", 1},  // softmax
    {"expert_shared_count", 0},
    {"final_logit_softcapping", 0},
    {"logit_scale", 0},
    {"nextn_predict_layers", 0},
    {"residual_scale", 0},
    {"rope.scaling.alpha", 0},
    {"rope.scaling.attn_factor", 1},
    {"rope.scaling.yarn_ext_factor", 1},
    {"rope.scaling.yarn_log_multiplier", 0}};

/// A list with a switch for each layer.
std::vector<bool> read_pattern(const Keys& keys, std::string_view key, int layers) {
  const GgufFile::Value& list = *keys.value(key);
  if (list.count != static_cast<size_t>(layers)) keys.fail(key, "must have an item for each layer");
  const std::vector<int> numbers = list.type == GgufFile::Value::Type::boolean
                                       ? std::vector<int>(list.bytes.begin(), list.bytes.end())
                                       : *keys.find<std::vector<int>>(key);
  return {numbers.begin(), numbers.end()};
}

bool takes(const GgufLayout& layout, std::string_view key) {
  return std::ranges::count(layout.numbers, key, &GgufLayout::Number::gguf) > 0 ||
         std::ranges::count(layout.own_keys, key) > 0;
}

void refuse_unbuilt(const Keys& keys, const GgufLayout& layout, int layers, int head_dim) {
  for (const auto& [key, off] : kUnbuilt) {
    if (!takes(layout, key)) keys.require_number(key, off);
  }
  keys.require_number("attention.value_length", head_dim);
  const int local_head_dim =
      layout.has_heads_by_layer ? keys.size(kLocalHeadDim, kMaxWidth, head_dim) : head_dim;
  for (const std::string_view key :
       {kLocalHeadDim, {"attention.value_length_swa"}, {"rope.dimension_count_swa"}}) {
    keys.require_number(key, local_head_dim);
  }
  if (!layout.has_heads_by_layer) keys.require_same_in_all_layers("attention.head_count_kv");
  if (!takes(layout, "rope.dimension_count")) keys.require_number("rope.dimension_count", head_dim);

  const auto require_on = [&](std::string_view key) {
    if (!keys.find<bool>(key).value_or(true)) keys.refuse(key, "is false, which is not supported");
  };
  require_on("attention.causal");
  std::ranges::for_each(layout.switches_on, require_on);
  if (keys.value(kRopePattern) != nullptr && !takes(layout, kRopePattern) &&
      read_pattern(keys, kRopePattern, layers) != std::vector(layers, true)) {
    keys.refuse(kRopePattern, "has layers without RoPE, which are not supported");
  }
}

void add_windows(const Keys& keys, const GgufLayout& layout, int layers, object& config) {
  if (keys.number(kWindow).value_or(0) == 0) return;
  config["sliding_window"] = keys.size(kWindow, kMaxContext);
  config["use_sliding_window"] = true;

  std::vector<bool> slides(layers, true);
  if (const GgufFile::Value* pattern = keys.value(kWindowPattern); pattern && pattern->is_array) {
    slides = read_pattern(keys, kWindowPattern, layers);
  } else if (keys.number(kWindowPattern).value_or(layout.window_period) != 0) {
    // A lone number is a period, whose last layer sees everything.
    const int period = keys.size(kWindowPattern, kMaxLayers, layout.window_period);
    for (int layer = period - 1; layer < layers; layer += period) slides[layer] = false;
  }
  boost::json::array& types = config["layer_types"].emplace_array();
  for (const bool sliding : slides) types.emplace_back(sliding ? kSlidingLayer : kFullLayer);
  if (takes(layout, "rope.freq_base_swa")) return;
  keys.require_number("rope.freq_base_swa", keys.number("rope.freq_base").value_or(Rope().theta));
}

void copy_number(const Keys& keys, std::string_view key, object& to, std::string_view name) {
  if (const std::optional<double> number = keys.number(key)) to[name] = *number;
}

void add_rope_scaling(const Keys& keys, object& config) {
  const auto kind = keys.find<std::string_view>("rope.scaling.type").value_or("linear");
  if (kind == "none") return;
  if (kind != "linear" && kind != "yarn") {
    keys.refuse("rope.scaling.type",
                fmt::format("is {}, but only linear and yarn are supported", quote(kind)));
  }
  const double factor =
      keys.number("rope.scaling.factor").value_or(keys.number("rope.scale_linear").value_or(0));
  if (factor == 0) return;
  object& scaling = config["rope_scaling"].emplace_object();
  scaling["rope_type"] = kind;
  scaling["factor"] = factor;
  if (kind == "linear") return;

  copy_number(keys, "rope.scaling.original_context_length", scaling,
              "original_max_position_embeddings");
  copy_number(keys, "rope.scaling.yarn_beta_fast", scaling, "beta_fast");
  copy_number(keys, "rope.scaling.yarn_beta_slow", scaling, "beta_slow");
  scaling["truncate"] = keys.find<bool>("rope.scaling.yarn_truncate").value_or(true);
  // The converter fills this from attention_factor, which replaces a gain that is above 1, or else
  // from attn_factor, which scales that gain down and which transformers and llama.cpp both ignore.
  const double gain = keys.number("rope.scaling.yarn_attn_factor").value_or(1);
  if (gain > 1) scaling["attention_factor"] = gain;
}

boost::json::array read_divisors(const StoredTensor& stored, int dimensions) {
  const Tensor tensor = stored.locate(0, dimensions / 2);
  if (tensor.dtype != Dtype::f32)
    stored.file->fail(fmt::format("{} must be F32", stored.record.name));
  // Through the `GgufFile`, which can reach a file that is elsewhere.
  std::vector<float> divisors(tensor.size());
  stored.file->read(stored.record.offset, std::as_writable_bytes(std::span(divisors)));
  boost::json::array list(divisors.begin(), divisors.end());
  return list;
}

void add_longrope(const Keys& keys, const StoredTensors& tensors, int head_dim, object& config) {
  const int dimensions = keys.size("rope.dimension_count", head_dim, head_dim);
  object& scaling = config["rope_scaling"].emplace_object();
  scaling["rope_type"] = "longrope";
  copy_number(keys, "rope.scaling.attn_factor", scaling, "attention_factor");
  for (const auto& [name, key] :
       {std::pair{kShortFactors, "short_factor"}, {kLongFactors, "long_factor"}}) {
    if (const auto found = tensors.find(name); found != tensors.end()) {
      scaling[key] = read_divisors(found->second, dimensions);
    }
  }
}

JsonDocument as_document(const object& keys, const GgufFile& file) {
  return {write_json(keys), ErrorCode::invalid_checkpoint, file.name()};
}

}  // namespace

Family find_family(const GgufFile& file) {
  const auto type = file.find<std::string_view>("general.type").value_or("model");
  if (type == "adapter" || type == "mmproj" || type == "imatrix") {
    file.fail_unsupported(
        fmt::format("general.type is {}; give the file of a whole model", quote(type)));
  }
  if (file.has("prism.hadamard.version")) {
    file.fail_unsupported("weights with a Hadamard transform (prism.hadamard) are not supported");
  }

  const auto architecture = file.require<std::string_view>("general.architecture");
  std::vector<std::string_view> supported;
  std::vector<Family> candidates;
  for (const auto describe : families::kAll) {
    Family family = describe();
    const std::string_view own = family.gguf.architecture;
    if (own.empty()) continue;
    if (std::ranges::count(supported, own) == 0) supported.push_back(own);
    if (own == architecture) candidates.push_back(std::move(family));
  }
  if (candidates.empty()) {
    file.fail_unsupported(fmt::format(
        "the architecture {} is not supported{}; download a GGUF of {}", quote(architecture),
        note_if_encoder(architecture), fmt::join(supported, ", ")));
  }
  const Keys keys(file);
  // Mixtral is stored as a Llama that has experts.
  const bool has_experts = keys.number(kExpertCount).value_or(0) != 0;
  const auto differs_in_experts = [&](const Family& family) {
    return takes(family.gguf, kExpertCount) != has_experts;
  };
  if (!std::ranges::all_of(candidates, differs_in_experts))
    std::erase_if(candidates, differs_in_experts);
  const bool has_window = keys.number(kWindow).value_or(0) != 0;
  for (const Family& family : candidates) {
    if (family.gguf.has_windows == has_window) return family;
  }
  if (has_window) keys.refuse(kWindow);
  return candidates.front();
}

std::vector<HeadShape> read_layer_heads(const Keys& keys) {
  const int layers = keys.size("block_count", kMaxLayers);
  const int heads = keys.size("attention.head_count", kMaxHeads);
  const int head_dim = keys.size("attention.key_length", kMaxWidth,
                                 keys.size("embedding_length", kMaxWidth) / heads);
  const int local_head_dim = keys.size(kLocalHeadDim, kMaxWidth, head_dim);
  if (local_head_dim != head_dim && keys.value(kWindowPattern) == nullptr) {
    keys.fail(kWindowPattern, "is missing");
  }
  const std::vector<bool> slides = local_head_dim != head_dim
                                       ? read_pattern(keys, kWindowPattern, layers)
                                       : std::vector(layers, false);
  std::vector<HeadShape> all;
  for (const int kv_heads : keys.sizes("attention.head_count_kv", layers, kMaxHeads, heads)) {
    all.push_back({heads, kv_heads, slides[all.size()] ? local_head_dim : head_dim});
  }
  return all;
}

JsonDocument read_settings(const GgufFile& file, const Family& family,
                           const StoredTensors& tensors) {
  const Keys keys(file);
  const int layers = keys.size("block_count", kMaxLayers);
  const HeadShape heads = read_layer_heads(keys).back();  // where they differ, a full layer's
  refuse_unbuilt(keys, family.gguf, layers, heads.head_dim);
  const auto token_table = tensors.find("token_embd.weight");
  if (token_table == tensors.end()) file.fail("it holds no weights: token_embd.weight is missing");

  object config;
  config["model_type"] = family.model_types.front();
  config["vocab_size"] = token_table->second.record.dimensions[1];
  config["hidden_size"] = keys.size("embedding_length", kMaxWidth);
  config["max_position_embeddings"] = keys.size("context_length", kMaxContext);
  config["num_hidden_layers"] = layers;
  config["num_attention_heads"] = heads.heads;
  config["num_key_value_heads"] = heads.kv_heads;
  config["head_dim"] = heads.head_dim;
  for (const GgufLayout::Number& number : family.gguf.numbers) {
    // As in llama.cpp, a 0 counts as absent.
    const double stated = keys.number(number.gguf).value_or(0);
    if (stated == 0 && number.required) keys.fail(number.gguf, "is missing");
    if (stated != 0) config[number.transformers] = stated;
  }
  if (const auto activation = keys.find<std::string_view>("hidden_activation")) {
    config["hidden_act"] = *activation;
    config["hidden_activation"] = *activation;
    config["activation_function"] = *activation;
  }

  const auto has_bias = [&](std::string_view in_module) {
    return std::ranges::any_of(tensors, [&](const auto& tensor) {
      return tensor.first.ends_with(".bias") &&
             tensor.first.find(in_module) != std::string_view::npos;
    });
  };
  config["attention_bias"] = has_bias(".attn_");
  config["mlp_bias"] = has_bias(".ffn_");
  config["tie_word_embeddings"] = !tensors.contains("output.weight");

  add_windows(keys, family.gguf, layers, config);
  if (keys.value(kRopePattern) != nullptr) {
    boost::json::array& switches = config["no_rope_layers"].emplace_array();
    for (const bool turns : read_pattern(keys, kRopePattern, layers))
      switches.emplace_back(turns ? 1 : 0);
  }
  copy_number(keys, "rope.freq_base", config, "rope_theta");
  if (family.gguf.has_longrope &&
      (tensors.contains(kShortFactors) || tensors.contains(kLongFactors))) {
    add_longrope(keys, tensors, heads.head_dim, config);
  } else {
    add_rope_scaling(keys, config);
  }
  if (const auto divisors = tensors.find(kRopeFreqs); divisors != tensors.end()) {
    config["rope_freqs"] = read_divisors(divisors->second, heads.head_dim);
  }
  if (family.gguf.adjust != nullptr) family.gguf.adjust(keys, config);
  return as_document(config, file);
}

JsonDocument read_generation_settings(const GgufFile& file,
                                      const std::vector<int32_t>& stop_tokens) {
  const Keys keys(file, "general.sampling");
  keys.require_number("mirostat", 0);
  keys.require_number("xtc_probability", 0);
  if (keys.value("sequence") != nullptr) keys.refuse("sequence");

  object config;
  config["eos_token_id"] = boost::json::array(stop_tokens.begin(), stop_tokens.end());
  if (const auto banned = file.find<std::vector<int>>("tokenizer.ggml.suppress_tokens")) {
    config["suppress_tokens"] = boost::json::array(banned->begin(), banned->end());
  }
  copy_number(keys, "temp", config, "temperature");
  copy_number(keys, "top_p", config, "top_p");
  copy_number(keys, "min_p", config, "min_p");
  if (const auto top_k = keys.find<int>("top_k")) config["top_k"] = std::max(*top_k, 0);
  // The penalty counts this many tokens, or all of them for -1.
  const int window = keys.find<int>("penalty_last_n").value_or(-1);
  if (window != 0 && keys.number("penalty_repeat").value_or(1) != 1) {
    copy_number(keys, "penalty_repeat", config, "repetition_penalty");
    config["penalty_window"] = std::max(window, 0);
  }
  return as_document(config, file);
}

std::optional<EmbeddingConfig> read_embedding_config(const GgufFile& file) {
  enum PoolingType { unspecified = -1, none, mean, cls, last, rank };  // llama.cpp's numbers
  const Keys keys(file);
  const int type = keys.find<int>("pooling_type").value_or(none);
  if (type == unspecified || type == none) return std::nullopt;
  if (type != mean && type != last) {
    const char* name = type == cls ? "CLS" : type == rank ? "RANK" : "unknown";
    keys.refuse("pooling_type",
                fmt::format("is {} ({}), but only MEAN and LAST are supported", type, name));
  }
  // The file says nothing of normalising, which llama.cpp and Ollama both do by default.
  EmbeddingConfig config;
  config.defaults.pooling = type == mean ? kMeanPooling : kLastTokenPooling;
  config.defaults.normalize = true;
  return config;
}

}  // namespace cria::gguf
