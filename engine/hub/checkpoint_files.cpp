#include "engine/hub/checkpoint_files.h"

#include <fmt/format.h>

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
constexpr std::array kOptionalFiles = {
    "generation_config.json",  "tokenizer.json",
    "tokenizer.model",         "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json",
    "chat_template.jinja",     "additional_chat_templates/tool_use.jinja",
    "adapter_config.json",     kGptqConfig,
    "quant_config.json"};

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

}  // namespace

std::optional<std::string> obtain_checkpoint(const std::filesystem::path& snapshot, bool weights,
                                             const ObtainFile& obtain) {
  if (!obtain(kConfig)) return kConfig;
  for (const char* name : kOptionalFiles) obtain(name);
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
