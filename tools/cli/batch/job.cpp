#include "tools/cli/batch/job.h"

#include <utility>

#include "cria/json.h"

namespace cria::cli {
namespace {

class SettledJob final : public BatchJob {
 public:
  explicit SettledJob(Answer answer) : answer_(std::move(answer)) {}

  [[nodiscard]] Load load() const override {
    return {.lines = 1, .text_bytes = answer_.json.size()};
  }
  Answer finish() override { return std::move(answer_); }

 private:
  Answer answer_;
};

Answer error_answer(const Error& error, std::string_view id) {
  return {json::format(Result{.error = error}, id), error.what()};
}

class RequestJob final : public BatchJob {
 public:
  RequestJob(Engine& engine, const Request& request, std::string id, size_t text_bytes)
      : id_(std::move(id)),
        stream_(engine.submit(request)),
        load_(load_of(request, text_bytes, engine.info().max_context)) {}

  [[nodiscard]] Load load() const override { return load_; }
  Answer finish() override {
    try {
      return {json::format(stream_.result(), id_)};
    } catch (const Error& error) {
      return error_answer(error, id_);
    }
  }
  void cancel() override { stream_.cancel(); }

 private:
  std::string id_;
  Stream stream_;
  Load load_;
};

}  // namespace

std::unique_ptr<BatchJob> settled_job(Answer answer) {
  return std::make_unique<SettledJob>(std::move(answer));
}

std::unique_ptr<BatchJob> start_request(Engine& engine, const RequestLine& line,
                                        const BatchDefaults& defaults) {
  const JsonView given = line.root();
  const std::string filled = defaults.empty() ? "" : defaults.fill(given);
  const std::string_view text = defaults.empty() ? line.text : filled;
  return std::make_unique<RequestJob>(engine, json::parse_request(text), line.id, text.size());
}

Answer failed_request(const RequestLine& line, const Error& error) {
  return error_answer(error, line.id);
}

}  // namespace cria::cli
