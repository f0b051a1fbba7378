#include "engine/hub/checkpoint_files.h"

#include <array>
#include <set>

#include "engine/base/json.h"
#include "engine/hub/names.h"

namespace cria::hub {
namespace {

constexpr const char* kConfig = "config.json";
constexpr const char* kWeights = "model.safetensors";
constexpr const char* kShardIndex = "model.safetensors.index.json";
constexpr std::array kOptionalFiles = {
    "generation_config.json",  "tokenizer.json",
    "tokenizer.model",         "tokenizer_config.json",
    "special_tokens_map.json", "added_tokens.json",
    "chat_template.jinja",     "additional_chat_templates/tool_use.jinja",
    "adapter_config.json"};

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

}  // namespace

std::optional<std::string> obtain_checkpoint(const std::filesystem::path& snapshot, bool weights,
                                             const ObtainFile& obtain) {
  if (!obtain(kConfig)) return kConfig;
  for (const char* name : kOptionalFiles) obtain(name);
  if (!weights || obtain(kWeights)) return {};

  if (!obtain(kShardIndex)) return kWeights;
  for (const std::string& shard : shard_names(snapshot / kShardIndex)) {
    if (!obtain(shard)) return shard;
  }
  return {};
}

}  // namespace cria::hub
