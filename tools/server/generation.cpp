#include "tools/server/generation.h"

#include "tools/server/message.h"

namespace cria::server {
namespace {

std::vector<Stream> submit_all(Engine& engine, Task& task, const std::function<void()>& wake) {
  std::vector<Stream> streams;
  for (Prompt& prompt : task.prompts) {
    task.request.prompt = std::move(prompt);
    streams.emplace_back(engine.submit(task.request)).on_ready(wake);
  }
  return streams;
}

}  // namespace

Error cancellation() {
  return {ErrorCode::cancelled, "cancelled: the server is stopping, or the client hung up"};
}

Generation::Generation(const Model& model, Task& task, Clock::time_point arrival,
                       const std::stop_token& abandoned, const std::function<void()>& wake)
    : streams_(submit_all(model.engine, task, wake)),
      cancel_(abandoned,
              [this] {
                for (Stream& stream : streams_) stream.cancel();
              }),
      metrics_(model.metrics),
      arrival_(arrival) {
  metrics_.count_start(static_cast<int>(streams_.size()));
}

std::optional<Generation::Part> Generation::poll() {
  for (; !ended() && streams_[reading_].wait_for({}); ++reading_) {
    std::optional<Delta> delta;
    try {
      delta = streams_[reading_].next();
    } catch (const Error&) {
      ending_ = Metrics::Ending::failed;
      throw;
    }
    if (!delta) continue;
    // Neither API has these two finish reasons, and a client must not take the text for a good one.
    if (delta->finish_reason == FinishReason::cancelled) throw cancellation();
    if (delta->finish_reason == FinishReason::invalid) {
      ending_ = Metrics::Ending::failed;
      throw HttpError(
          500, "invalid_output",
          "the output fails its JSON schema, or a stop string cut its constraint short");
    }
    if (!to_first_token_) {
      to_first_token_ = Clock::now() - arrival_;
      metrics_.count_first_token(*to_first_token_);
    }
    return Part{reading_, *std::move(delta)};
  }
  return std::nullopt;
}

Outcome Generation::finish() {
  Outcome outcome{.to_first_token = to_first_token_.value_or(Clock::duration())};
  for (Stream& stream : streams_) outcome.results.push_back(stream.result());
  outcome.to_end = Clock::now() - arrival_;
  ending_ = Metrics::Ending::completed;
  return outcome;
}

}  // namespace cria::server
