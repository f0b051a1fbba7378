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

Reply list_models(const Model& model) {
  const ModelInfo& info = model.engine.info();
  const Json entry = Json::object({{"name", model.name},
                                   {"model", model.name},
                                   {"modified_at", timestamp(model.loaded_at)},
                                   {"size", info.weight_bytes},
                                   {"size_vram", info.device == "cpu" ? 0 : info.weight_bytes},
                                   {"digest", std::string(64, '0')},  // clients show its start
                                   {"details", details(info)},
                                   {"context_length", info.max_context}});
  return json_reply(Json::object({{"models", Json::array({entry})}}));
}

Reply show_model(const Model& model) {
  const ModelInfo& info = model.engine.info();
  return json_reply(Json::object(
      {{"modified_at", timestamp(model.loaded_at)},
       {"details", details(info)},
       {"model_info", Json::object({{"general.architecture", info.architecture},
                                    {"general.parameter_count", info.parameters},
                                    {info.architecture + ".context_length", info.max_context}})},
       {"capabilities", Json::array({"completion"})}}));
}

Reply show_version(const Model&) { return json_reply(Json::object({{"version", CRIA_VERSION}})); }

const AddRoute kTags({.method = "GET", .path = "/api/tags", .describe = list_models});
const AddRoute kRunning({.method = "GET", .path = "/api/ps", .describe = list_models});
const AddRoute kShow({.method = "POST", .path = "/api/show", .describe = show_model});
const AddRoute kVersion({.method = "GET", .path = "/api/version", .describe = show_version});

}  // namespace
}  // namespace cria::server::ollama
