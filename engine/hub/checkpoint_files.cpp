#include "engine/hub/checkpoint_files.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <array>
#include <set>

#include "cria/error.h"
#include "engine/hub/file.h"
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
  const auto index = nlohmann::json::parse(read_text(index_file), nullptr, false);
  const auto weight_map = index.find("weight_map");
  if (weight_map == index.end() || !weight_map->is_object() || weight_map->empty()) {
    throw Error(ErrorCode::invalid_checkpoint,
                fmt::format("{} is not JSON with a weight_map", index_file.string()));
  }
  std::set<std::string> names;
  for (const auto& [tensor, shard] : weight_map->items()) {
    if (!shard.is_string() || !is_safe_path(shard.get_ref<const std::string&>())) {
      throw Error(ErrorCode::invalid_checkpoint,
                  fmt::format("{} does not place tensor {:?} in a file of the repository",
                              index_file.string(), tensor));
    }
    names.insert(shard.get<std::string>());
  }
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
