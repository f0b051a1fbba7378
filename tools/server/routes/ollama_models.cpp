#include "tools/server/routes/ollama.h"

namespace cria::server::ollama {
namespace {

Json details(const ModelInfo& info) {
  const auto count = static_cast<double>(info.parameters);
  const std::string size =
      count < 1e9 ? fmt::format("{:.2f}M", count / 1e6) : fmt::format("{:.1f}B", count / 1e9);
  return Json::object({{"parent_model", ""},
                       {"format", info.file_format},
                       {"family", info.architecture},
                       {"families", Json::array({info.architecture})},
                       {"parameter_size", size},
                       {"quantization_level", info.weight_formats.front()}});
}

Json list_entry(const Model& model) {
  const ModelInfo& info = model.engine.info();
  return Json::object({{"name", model.name},
                       {"model", model.name},
                       {"modified_at", timestamp(model.loaded_at)},
                       {"size", info.weight_bytes + info.offloaded_bytes},
                       {"size_vram", info.device == "cpu" ? 0 : info.weight_bytes},
                       {"digest", std::string(64, '0')},  // clients show its start
                       {"details", details(info)},
                       {"context_length", info.max_context}});
}

Reply list_models(const Model& model) {
  Json entries = Json::array();
  for (const Model* one : model.all()) entries.push(list_entry(*one));
  return json_reply(Json::object({{"models", entries}}));
}

Json list_capabilities(const Capabilities& capabilities) {
  Json names = Json::array({"completion"});
  if (capabilities.calls_tools) names.push("tools");
  if (capabilities.reasons) names.push("thinking");
  if (capabilities.fills_in) names.push("insert");
  return names;
}

/// Any name but the embedding model's shows the main one.
TaskOrReply show_model(Fields fields, const Model& served) {
  const Model& last = *served.all().back();
  const auto name = fields.take<std::string_view>(fields.has("model") ? "model" : "name");
  const Model& model = name == last.name && name != served.name ? last : served;
  const ModelInfo& info = model.engine.info();
  return Json::object(
      {{"modified_at", timestamp(model.loaded_at)},
       {"details", details(info)},
       {"model_info", Json::object({{"general.architecture", info.architecture},
                                    {"general.parameter_count", info.parameters},
                                    {info.architecture + ".context_length", info.max_context}})},
       {"capabilities",
        info.embedding ? Json::array({"embedding"}) : list_capabilities(model.capabilities)}});
}

/// Clients take this for Ollama's version, and decide by it what they may send. This release added
/// logprobs, the latest part of the API that cria has.
constexpr const char* kFollowedVersion = "0.12.11";

Reply show_version(const Model&) {
  return json_reply(Json::object({{"version", kFollowedVersion}, {"cria_version", CRIA_VERSION}}));
}

const AddRoute kTags({.method = "GET", .path = "/api/tags", .describe = list_models});
const AddRoute kRunning({.method = "GET", .path = "/api/ps", .describe = list_models});
const AddRoute kShow({.method = "POST", .path = "/api/show", .read = show_model});
const AddRoute kVersion({.method = "GET", .path = "/api/version", .describe = show_version});

}  // namespace
}  // namespace cria::server::ollama
