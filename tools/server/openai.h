#pragma once

#include "tools/server/http.h"
#include "tools/server/task.h"

/// OpenAI's API, under /v1/.
namespace cria::server::openai {

Task read_completion(Fields fields, const Model& model);
Task read_chat(Fields fields, const Model& model);

/// What the replies of both endpoints have around their choices.
struct Envelope {
  Json id;
  std::string model;
  std::chrono::system_clock::time_point created = std::chrono::system_clock::now();
  bool streams_usage = false;
};

std::unique_ptr<Writer> completion_writer(Envelope envelope, const Model& model, const Task& task);
std::unique_ptr<Writer> chat_writer(Envelope envelope, const Model& model, const Task& task);

Json describe_model(const Model& model);
Json list_models(const Model& model);
Json describe_error(const HttpError& error);

}  // namespace cria::server::openai
