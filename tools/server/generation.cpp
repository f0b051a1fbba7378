#include "tools/server/generation.h"

#include "tools/server/http.h"

namespace cria::server {
namespace {

std::vector<Stream> submit_all(Engine& engine, Task& task) {
  std::vector<Stream> streams;
  for (Prompt& prompt : task.prompts) {
    task.request.prompt = std::move(prompt);
    streams.push_back(engine.submit(task.request));
  }
  return streams;
}

}  // namespace

Error cancellation() {
  return {ErrorCode::cancelled, "cancelled: the server is stopping, or the client hung up"};
}

Generation::Generation(Engine& engine, Task& task, Metrics& metrics, Clock::time_point arrival,
                       const std::stop_token& abandoned)
    : streams_(submit_all(engine, task)),
      cancel_(abandoned,
              [this] {
                for (Stream& stream : streams_) stream.cancel();
              }),
      metrics_(metrics),
      arrival_(arrival) {
  metrics_.count_start(static_cast<int>(streams_.size()));
}

template <class Read>
auto Generation::noting_failure(const Read& read) {
  try {
    return read();
  } catch (const Error&) {
    ending_ = Metrics::Ending::failed;
    throw;
  }
}

/// Neither API has these finish reasons, and a client must not take the text for a good one.
void Generation::refuse_bad_ending(std::optional<FinishReason> reason) {
  if (reason == FinishReason::cancelled) throw cancellation();
  if (reason != FinishReason::invalid) return;
  ending_ = Metrics::Ending::failed;
  throw HttpError(500, "invalid_output",
                  "the output fails its JSON schema, or a stop string cut its constraint short");
}

std::optional<Generation::Part> Generation::next() {
  for (; reading_ < streams_.size(); ++reading_) {
    std::optional<Delta> delta = noting_failure([&] { return streams_[reading_].next(); });
    if (!delta) continue;
    refuse_bad_ending(delta->finish_reason);
    if (!to_first_token_)
      metrics_.count_first_token(to_first_token_.emplace(Clock::now() - arrival_));
    return Part{reading_, *std::move(delta)};
  }
  return std::nullopt;
}

bool Generation::ready() { return reading_ == streams_.size() || streams_[reading_].wait_for({}); }

Outcome Generation::finish() {
  if (!to_first_token_) next();
  Outcome outcome{.to_first_token = to_first_token_.value_or(Clock::duration())};
  for (Stream& stream : streams_) {
    outcome.results.push_back(noting_failure([&] { return stream.result(); }));
    for (const Choice& choice : outcome.results.back().choices) {
      refuse_bad_ending(choice.finish_reason);
    }
  }
  outcome.to_end = Clock::now() - arrival_;
  ending_ = Metrics::Ending::completed;
  return outcome;
}

}  // namespace cria::server
