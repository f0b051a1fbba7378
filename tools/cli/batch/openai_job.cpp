#include "tools/cli/batch/openai_job.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <tuple>

#include "tools/server/dialect.h"
#include "tools/server/failure.h"

namespace cria::cli {
namespace {

using server::Json;

constexpr std::string_view kEmbeddingsUrl = "/v1/embeddings";
constexpr std::array<std::string_view, 4> kBatchUrls = {"/v1/chat/completions", "/v1/completions",
                                                        kEmbeddingsUrl, "/v1/responses"};

std::string output_line(const std::string& custom_id, const Json& response, const Json& error) {
  return Json::object({{"id", "batch_req_" + server::random_id()},
                       {"custom_id", custom_id.empty() ? Json() : Json::verbatim(custom_id)},
                       {"response", response},
                       {"error", error}})
      .ascii_text();
}

std::string response_line(const std::string& custom_id, int status, const Json& body) {
  const Json response = Json::object(
      {{"status_code", status}, {"request_id", "req_" + server::random_id()}, {"body", body}});
  return output_line(custom_id, response, {});
}

std::string error_line(const std::string& custom_id, const char* code, const char* message) {
  return output_line(custom_id, {}, Json::object({{"code", code}, {"message", message}}));
}

/// For the exception being handled, which came from the endpoint.
Answer current_refusal(const std::string& custom_id) {
  const server::HttpError error = server::current_http_error();
  if (error.code == to_string(ErrorCode::cancelled)) {
    return {error_line(custom_id, "batch_cancelled", "the batch was stopped before this finished")};
  }
  const Json body = server::dialect_of(kBatchUrls.front()).describe_error(error);
  return {response_line(custom_id, error.status, body), error.what()};
}

Load load_of_task(const server::Task& task, size_t text_bytes, const ModelInfo& model) {
  if (task.embedding && model.embedding) {
    const size_t values = task.embedding->input.size() * model.embedding->dimensions;
    return {
        .lines = 1, .text_bytes = text_bytes, .choices = 1, .worst_bytes = values * sizeof(float)};
  }
  Load load = load_of(task.request, text_bytes, model.max_context);
  load.choices *= task.prompts.size();
  load.worst_bytes *= task.prompts.size();
  return load;
}

class OpenAiJob final : public BatchJob {
 public:
  OpenAiJob(server::LocalService& service, const ModelInfo& model, std::string custom_id,
            std::string_view url, const std::string& body)
      : custom_id_(std::move(custom_id)),
        call_(service, *server::find_route(url), body),
        load_(load_of_task(call_.task(), body.size(), model)) {}

  [[nodiscard]] Load load() const override { return load_; }
  Answer finish() override {
    try {
      return {response_line(custom_id_, 200, call_.reply())};
    } catch (const std::exception&) {
      return current_refusal(custom_id_);
    }
  }
  void cancel() override { call_.cancel(); }

 private:
  std::string custom_id_;
  server::LocalCall call_;
  Load load_;
};

struct Envelope {
  std::string_view url;
  std::string body;
};

Envelope open_envelope(const JsonView& line, const BatchDefaults& defaults) {
  std::ignore = line.require<std::string_view>("custom_id");
  if (line.require<std::string_view>("method") != "POST") line.at("method").reject("must be POST");
  const auto url = line.require<std::string_view>("url");
  if (std::ranges::count(kBatchUrls, url) == 0) {
    line.at("url").reject(fmt::format("must be one of {}", fmt::join(kBatchUrls, ", ")));
  }
  const JsonView body = line.at("body");
  server::Fields others(line);
  others.ignore({"custom_id", "method", "url", "body"});
  others.refuse_the_rest();
  return {url, url == kEmbeddingsUrl ? body.text() : defaults.fill(body)};
}

}  // namespace

std::unique_ptr<BatchJob> start_openai_request(server::LocalService& service,
                                               const ModelInfo& model, const RequestLine& line,
                                               const BatchDefaults& defaults) {
  const auto [url, body] = open_envelope(line.root(), defaults);
  try {
    return std::make_unique<OpenAiJob>(service, model, line.id, url, body);
  } catch (const std::exception&) {
    if (server::current_http_error().code == to_string(ErrorCode::queue_full)) throw;
    return settled_job(current_refusal(line.id));
  }
}

std::string url_and_body(const RequestLine& line, const BatchDefaults& defaults) {
  const auto [url, body] = open_envelope(line.root(), defaults);
  return std::string(url) + body;
}

Answer failed_openai_request(const RequestLine& line, const Error& error) {
  return {error_line(line.id, to_string(error.code()), error.what()), error.what()};
}

}  // namespace cria::cli
