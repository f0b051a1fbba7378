#include "engine/checkpoint/packed/packing_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <initializer_list>
#include <string>

#include "engine/base/parsing.h"

namespace cria {
namespace {

using Method = PackingConfig::Method;

[[noreturn]] void refuse(const JsonView& settings, std::string_view what) {
  settings.fail_unsupported(fmt::format(
      "{} is not supported; download the model as GGUF, or as 4-bit AWQ or GPTQ with groups of "
      "128, or run its 16-bit original with quantize",
      what));
}

/// In lower case, since some tools write "GEMM".
std::optional<std::string> find_word(const JsonView& settings, std::string_view key) {
  const auto word = settings.find<std::string_view>(key);
  return word ? std::optional(lower_case(*word)) : std::nullopt;
}

/// The key may be absent.
void require_one_of(const JsonView& settings, std::string_view key,
                    std::initializer_list<std::string_view> supported) {
  const std::optional<std::string> word = find_word(settings, key);
  if (word && std::ranges::count(supported, *word) == 0) {
    refuse(settings, fmt::format("{} {}", key, quote(*word)));
  }
}

void add_bits(const JsonView& settings, std::string_view key, PackingConfig& config) {
  const std::optional<int> bits = settings.find<int>(key);
  if (!bits) return;
  if (*bits != 4 && (*bits != 8 || config.method == Method::awq)) {
    refuse(settings, fmt::format("{} {}", key, *bits));
  }
  config.bits.push_back(*bits);
}

void add_group(const JsonView& settings, std::string_view key, PackingConfig& config) {
  const int size = settings.find<int>(key).value_or(-1);
  if (size == -1) return;
  if (size <= 0) settings.at(key).reject("must be positive, or -1 for whole rows");
  if (size % 32 != 0) refuse(settings, fmt::format("{} {}, no multiple of 32,", key, size));
  config.blocks.push_back({.columns = size});
}

void add_block(const JsonView& sizes, PackingConfig& config) {
  // Early versions of compressed-tensors write "128x128".
  if (sizes.is(JsonView::Kind::string) && sizes.as<std::string_view>() == "128x128") {
    return config.blocks.push_back({128, 128});
  }
  const auto both = sizes.as<std::vector<int>>();
  if (both.size() != 2 || both[0] <= 0 || both[1] <= 0) sizes.reject("must be two positive sizes");
  if (both[1] % 32 != 0) {
    refuse(sizes, fmt::format("a block of {} columns, no multiple of 32,", both[1]));
  }
  config.blocks.push_back({both[0], both[1]});
}

/// AWQ's and GPTQ's, under either of their spellings.
void add_bits_and_group(const JsonView& settings, PackingConfig& config) {
  for (const char* key : {"bits", "w_bit"}) add_bits(settings, key, config);
  for (const char* key : {"group_size", "q_group_size"}) add_group(settings, key, config);
}

/// What GPTQModel adds to both of those methods.
void read_grouped(const JsonView& settings, PackingConfig& config) {
  add_bits_and_group(settings, config);
  if (config.bits.empty()) settings.fail("bits is missing");
  require_one_of(settings, "pack_dtype", {"int32"});
  require_one_of(settings, "rotation", {});
  if (settings.find("adapter")) refuse(settings, "adapter");
  if (const std::optional<JsonView> overrides = settings.find("dynamic")) {
    for (const auto& [pattern, changed] : overrides->members()) {
      if (changed.is(JsonView::Kind::object)) add_bits_and_group(changed, config);
    }
  }
}

void read_awq(const JsonView& settings, PackingConfig& config) {
  for (const char* key : {"version", "format", "checkpoint_format"}) {
    require_one_of(settings, key, {"gemm"});
  }
  if (find_word(settings, "backend") == "llm-awq") refuse(settings, "backend \"llm-awq\"");
  if (settings.find<bool>("zero_point") == false) refuse(settings, "zero_point false");
  read_grouped(settings, config);
}

void read_gptq(const JsonView& settings, PackingConfig& config) {
  const char* key = settings.find("checkpoint_format") ? "checkpoint_format" : "format";
  require_one_of(settings, key, {"gptq", "gptq_v2"});
  config.zeros_less_one = find_word(settings, key) != "gptq_v2";
  if (settings.find<bool>("is_marlin_format") == true) refuse(settings, "is_marlin_format");
  read_grouped(settings, config);
  const std::string usual = fmt::format("gptq_model-{}bit-{}g", config.bits.front(),
                                        settings.find<int>("group_size").value_or(-1));
  const std::filesystem::path stem =
      settings.find<std::string>("model_file_base_name").value_or(usual);
  config.other_file = stem.filename().string() + ".safetensors";
}

void read_fp8(const JsonView& settings, PackingConfig& config) {
  require_one_of(settings, "fmt", {"e4m3"});
  if (const auto sizes = settings.find("weight_block_size")) add_block(*sizes, config);
}

std::vector<JsonView> groups_of(const JsonView& settings) {
  std::vector<JsonView> groups;
  if (const std::optional<JsonView> named = settings.find("config_groups")) {
    for (const auto& [name, group] : named->members()) groups.push_back(group);
  }
  return groups;
}

/// A rotation that was folded into the weights is harmless. Others must run with the model.
void refuse_transforms(const JsonView& transforms) {
  for (const JsonView& group : groups_of(transforms)) {
    for (const JsonView& use : group.at("apply").items()) {
      require_one_of(use, "location", {"weight_input", "weight_output"});
    }
  }
}

void read_compressed_tensors(const JsonView& settings, PackingConfig& config) {
  if (const auto sparsity = settings.find("sparsity_config")) {
    require_one_of(*sparsity, "format", {"dense"});
  }
  if (const auto transforms = settings.find("transform_config")) refuse_transforms(*transforms);
  for (const JsonView& group : groups_of(settings)) {
    const std::optional<JsonView> weights = group.find("weights");
    if (!weights) continue;
    require_one_of(group.find("format") ? group : settings, "format",
                   {"pack-quantized", "int-quantized", "float-quantized", "naive-quantized",
                    "mixed-precision"});
    require_one_of(*weights, "type", {"int", "float"});
    require_one_of(*weights, "strategy", {"tensor", "channel", "group", "block"});
    add_bits(*weights, "num_bits", config);
    if (find_word(*weights, "type") == "float") {
      if (weights->find<int>("num_bits") == 4) refuse(*weights, "FP4");
      if (weights->find<bool>("symmetric") == false) refuse(*weights, "asymmetric FP8");
    }
    add_group(*weights, "group_size", config);
    if (const auto sizes = weights->find("block_structure")) add_block(*sizes, config);
  }
}

}  // namespace

PackingConfig read_packing_config(const JsonView& settings, std::optional<Method> unnamed) {
  struct Reader {
    std::string_view name;
    Method method;
    void (*read)(const JsonView&, PackingConfig&);
  };
  constexpr Reader kReaders[] = {
      {"awq", Method::awq, read_awq},
      {"gptq", Method::gptq, read_gptq},
      {"compressed-tensors", Method::compressed_tensors, read_compressed_tensors},
      {"fp8", Method::fp8, read_fp8}};

  const std::optional<std::string> name = find_word(settings, "quant_method");
  for (const Reader& reader : kReaders) {
    if (name ? *name != reader.name : unnamed != reader.method) continue;
    PackingConfig config{.method = reader.method};
    reader.read(settings, config);
    return config;
  }
  refuse(settings,
         name ? "quant_method " + quote(*name) : "a quantised checkpoint with no quant_method");
}

}  // namespace cria
