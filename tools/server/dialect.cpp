#include "tools/server/dialect.h"

namespace cria::server {
namespace {

Json describe_openai_error(const HttpError& error) {
  const char* type = error.status >= 500   ? "server_error"
                     : error.status == 429 ? "rate_limit_error"
                                           : "invalid_request_error";
  return Json::object(
      {{"error", Json::object({{"message", error.what()},
                               {"type", type},
                               {"param", error.parameter.empty() ? Json() : error.parameter},
                               {"code", error.code}})}});
}

Json describe_ollama_error(const HttpError& error) {
  return Json::object({{"error", error.what()}});
}

}  // namespace

const Dialect& dialect_of(std::string_view path) {
  static constexpr Dialect kOpenAi{"text/event-stream", "data: ", "\n\n", "data: [DONE]\n\n",
                                   describe_openai_error};
  static constexpr Dialect kOllama{"application/x-ndjson", "", "\n", "", describe_ollama_error};
  return path.starts_with("/api/") ? kOllama : kOpenAi;
}

}  // namespace cria::server
