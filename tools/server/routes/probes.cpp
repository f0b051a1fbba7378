#include "tools/server/route.h"

namespace cria::server {
namespace {

Reply check_health(const Model& model) {
  for (const Model* one : model.all()) {
    if (one->engine.status().ok()) continue;
    throw HttpError(503, "engine_failed", "the engine has failed; restart it");
  }
  return json_reply(Json::object({{"status", "ok"}}));
}

Reply report_metrics(const Model& model) {
  return {model.metrics.report(), "text/plain; version=0.0.4; charset=utf-8"};
}

constexpr Route health_check(std::string_view path) {
  return {.method = "GET",
          .path = path,
          .describe = check_health,
          .needs_key = false,
          .is_probe = true};
}

const AddRoute kHealth(health_check("/health"));
const AddRoute kRoot(health_check("/"));  // Ollama's clients ask for this
// The engine's statistics are locked while it hands out a step's tokens.
const AddRoute kMetrics({.method = "GET",
                         .path = "/metrics",
                         .describe = report_metrics,
                         .may_wait = true,
                         .is_probe = true});

}  // namespace
}  // namespace cria::server
