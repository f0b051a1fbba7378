#include "engine/hub/checkpoint_files.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "engine/base/json.h"
#include "engine/hub/names.h"

namespace cria::hub {
namespace {

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kShardIndex = "model.safetensors.index.json";
constexpr const char* kGptqConfig = "quantize_config.json";
constexpr const char* kModules = "modules.json";
constexpr std::array kOptionalFiles = {
    "generation_config.json",  "tokenizer.json",
    "tokenizer.model",         "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json",
    "chat_template.jinja",     "additional_chat_templates/tool_use.jinja",
    "adapter_config.json",     kGptqConfig,
    "quant_config.json",       "chat_template.json"};

std::set<std::string> shard_names(const std::filesystem::path& index_file) {
  const JsonDocument index = JsonDocument::read(index_file);
  const JsonView weight_map = index.root().at("weight_map");
  std::set<std::string> names;
  for (const auto& [tensor, shard] : weight_map.members()) {
    const auto name = shard.as<std::string_view>();
    if (!is_safe_path(name)) shard.reject("must name a file inside the repository");
    names.emplace(name);
  }
  if (names.empty()) weight_map.reject("is empty");
  return names;
}

/// AutoGPTQ names its one file after its settings, unless they name it.
std::string gptq_file_name(const std::filesystem::path& settings_file) {
  const JsonDocument document = JsonDocument::read(settings_file);
  const JsonView settings = document.root();
  const std::string usual =
      fmt::format("gptq_model-{}bit-{}g", settings.find<int>("bits").value_or(4),
                  settings.find<int>("group_size").value_or(-1));
  const std::string name = settings.find<std::string>("model_file_base_name").value_or(usual);
  return is_safe_name(name) ? name + ".safetensors" : kWeights;
}

/// What sentence-transformers saves beside an embedding model. Returns the name of a file that is
/// essential and cannot be had.
std::optional<std::string> obtain_modules(const std::filesystem::path& snapshot,
                                          const ObtainFile& obtain) {
  if (!obtain(kModules)) return {};
  obtain("config_sentence_transformers.json");
  obtain("sentence_bert_config.json");
  const JsonDocument modules = JsonDocument::read(snapshot / kModules);
  for (const JsonView& module : modules.root().items()) {
    const auto type = module.require<std::string_view>("type");
    const bool pools = type.ends_with(".Pooling");
    if (!pools && !type.ends_with(".Normalize")) continue;
    const auto folder = module.require<std::string>("path");
    if (!is_safe_path(folder)) module.at("path").reject("must name a folder inside the repository");
    std::string settings = folder + "/config.json";
    if (!obtain(settings) && pools) return settings;
  }
  return {};
}

}  // namespace

bool holds_tokenizer(const std::filesystem::path& snapshot) {
  return std::ranges::any_of(
      std::array{"tokenizer.json", "tokenizer.model", "tekken.json", "merges.txt"},
      [&](const char* name) { return std::filesystem::is_regular_file(snapshot / name); });
}

std::optional<std::string> obtain_checkpoint(const std::filesystem::path& snapshot, bool weights,
                                             const ObtainFile& obtain) {
  if (!obtain(kConfig)) return kConfig;
  for (const char* name : kOptionalFiles) obtain(name);
  if (!std::filesystem::exists(snapshot / "tokenizer.json") &&
      !std::filesystem::exists(snapshot / "tokenizer.model") && !obtain("tekken.json") &&
      obtain("vocab.json")) {
    obtain("merges.txt");
  }
  if (auto missing = obtain_modules(snapshot, obtain)) return missing;
  if (!weights || obtain(kWeights)) return {};

  if (!obtain(kShardIndex)) {
    if (obtain(kGptqConfig) && obtain(gptq_file_name(snapshot / kGptqConfig))) return {};
    return kWeights;
  }
  for (const std::string& shard : shard_names(snapshot / kShardIndex)) {
    if (!obtain(shard)) return shard;
  }
  return {};
}

}  // namespace cria::hub
