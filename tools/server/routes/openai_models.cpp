#include "tools/server/routes/openai.h"

namespace cria::server::openai {
namespace {

Json describe_model(const Model& model) {
  return Json::object({{"id", model.name},
                       {"object", "model"},
                       {"created", unix_time(model.loaded_at)},
                       {"owned_by", "cria"},
                       {"max_model_len", model.engine.info().max_context}});
}

Reply list_models(const Model& model) {
  Json data = Json::array();
  for (const Model* one : model.all()) data.push(describe_model(*one));
  return json_reply(Json::object({{"object", "list"}, {"data", data}}));
}

Reply show_model(const Model& model) { return json_reply(describe_model(model)); }

const AddRoute kModels({.method = "GET", .path = "/v1/models", .describe = list_models});
const AddRoute kAnyModel({.method = "GET", .path = "/v1/models/*", .describe = show_model});

}  // namespace
}  // namespace cria::server::openai
