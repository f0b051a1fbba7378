#include "tools/server/dialect.h"

// Clients shorten a conversation when they see their API's own words for one that is too long.
namespace cria::server {
namespace {

Json describe_openai_error(const HttpError& error) {
  const char* type = error.status >= 500   ? "server_error"
                     : error.status == 429 ? "rate_limit_error"
                                           : "invalid_request_error";
  const std::string message = error.overflow
                                  ? fmt::format(
                                        "This model's maximum context length is {} tokens, but the "
                                        "request resulted in {} tokens",
                                        error.overflow->max_context, error.overflow->prompt_tokens)
                                  : error.what();
  return Json::object(
      {{"error",
        Json::object({{"message", message},
                      {"type", type},
                      {"param", error.parameter.empty() ? Json() : error.parameter},
                      {"code", error.overflow ? "context_length_exceeded" : error.code}})}});
}

const char* anthropic_error_type(int status) {
  switch (status) {
    case 401:
      return "authentication_error";
    case 403:
      return "permission_error";
    case 404:
      return "not_found_error";
    case 413:
      return "request_too_large";
    case 429:
      return "rate_limit_error";
    default:
      return status >= 500 ? "api_error" : "invalid_request_error";
  }
}

Json describe_anthropic_error(const HttpError& error) {
  const std::string message =
      error.overflow ? fmt::format("prompt is too long: {} tokens > {} maximum",
                                   error.overflow->prompt_tokens, error.overflow->max_context)
                     : error.what();
  return Json::object({{"type", "error"},
                       {"error", Json::object({{"type", anthropic_error_type(error.status)},
                                               {"message", message}})}});
}

Json describe_ollama_error(const HttpError& error) {
  const std::string opening = error.overflow ? "the input length exceeds the context length: " : "";
  return Json::object({{"error", opening + error.what()}});
}

std::string_view name_of_event(std::string_view event) {
  event.remove_prefix(std::string_view(R"({"type":")").size());
  return event.substr(0, event.find('"'));
}

}  // namespace

void Dialect::append(std::vector<Json> events, std::string& out) const {
  for (Json& event : events) {
    const std::string text = std::move(event).ascii_text();
    if (framing == Framing::named_events) out.append("event: ").append(name_of_event(text)) += '\n';
    if (framing == Framing::lines) {
      out.append(text) += '\n';
    } else {
      out.append("data: ").append(text).append("\n\n");
    }
  }
}

Reply Dialect::stream_head() const {
  Reply head;
  head.content_type = framing == Framing::lines ? "application/x-ndjson" : "text/event-stream";
  head.headers["Cache-Control"] = "no-cache";
  head.headers["X-Accel-Buffering"] = "no";  // or nginx holds the events back
  return head;
}

const Dialect& dialect_of(std::string_view path) {
  using enum Dialect::Framing;
  constexpr const char* kComment = ": keep-alive\n\n";
  static constexpr Dialect kOpenAi{.framing = events,
                                   .filler = kComment,
                                   .describe_error = describe_openai_error,
                                   .after_stream = "data: [DONE]\n\n"};
  static constexpr Dialect kResponses{.framing = named_events,
                                      .filler = kComment,
                                      .describe_error = describe_openai_error,
                                      .streams_overflow = true};
  static constexpr Dialect kAnthropic{.framing = named_events,
                                      .filler = "event: ping\ndata: {\"type\":\"ping\"}\n\n",
                                      .describe_error = describe_anthropic_error};
  // JSON may start with spaces, whereas an empty line would fail to parse.
  static constexpr Dialect kOllama{
      .framing = lines, .filler = " ", .describe_error = describe_ollama_error};
  if (path.starts_with("/api/")) return kOllama;
  if (path.starts_with("/v1/messages")) return kAnthropic;
  return path.starts_with("/v1/responses") ? kResponses : kOpenAi;
}

}  // namespace cria::server
