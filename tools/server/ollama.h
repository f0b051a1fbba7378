#pragma once

#include "tools/server/http.h"
#include "tools/server/task.h"

/// Ollama's API, under /api/.
namespace cria::server::ollama {

Task read_generate(Fields fields, const Model& model);
Task read_chat(Fields fields, const Model& model);
Json list_models(const Model& model);
Json show_model(const Model& model);
Json describe_error(const HttpError& error);

}  // namespace cria::server::ollama
