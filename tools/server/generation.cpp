#include "tools/server/generation.h"

#include "tools/server/message.h"
#include "tools/server/task_size.h"

namespace cria::server {

Error cancellation() {
  return {ErrorCode::cancelled, "cancelled: the server is stopping, or the client hung up"};
}

Generation::Generation(const Model& model, Task& task, Allowance& allowance,
                       Clock::time_point arrival, const std::stop_token& abandoned,
                       const StreamWatcher::Group& group)
    : prompts_(task.embedding ? 1 : task.prompts.size()),
      allowance_(allowance),
      group_(group),
      input_bytes_(task.embedding
                       ? bytes_of_embedding(*task.embedding, model.embedder->engine.info())
                       : bytes_of_options(task, model)),
      streams_(submit(model, task, abandoned)),
      cancel_(abandoned,
              [this] {
                for (Stream& stream : streams_) stream.cancel();
              }),
      metrics_(model.metrics),
      arrival_(arrival) {
  std::vector<std::span<const Token>> prompts;
  for (const Stream& stream : streams_)
    input_bytes_ += prompts.emplace_back(stream.prompt()).size_bytes();
  const size_t repeated = task.writer->begin(prompts);
  require_reply_size(repeated);
  input_bytes_ += repeated;
  allowance_.hold_for_input(input_bytes_);
  metrics_.count_start(static_cast<int>(prompts_));
}

std::span<Stream> Generation::submit(const Model& model, Task& task,
                                     const std::stop_token& abandoned) {
  refuse_huge_reply(task, model);
  allowance_.hold_for_input(allowance_.size() + input_bytes_);
  if (task.embedding) {
    Stream& stream = embedding_.emplace(model.embedder->engine.submit_embedding(*task.embedding));
    group_.add(stream);
    return {&stream, 1};
  }
  for (Prompt& prompt : task.prompts) {
    if (abandoned.stop_requested()) throw cancellation();
    task.request.prompt = std::move(prompt);
    group_.add(generating_.emplace_back(model.engine.submit(task.request)));
  }
  return generating_;
}

void Generation::weigh_output() {
  if (outgrown_) return;
  size_t bytes = 0;
  for (const Stream& stream : streams_) bytes += stream.output_bytes();
  try {
    require_reply_size(bytes);
    allowance_.hold_for_output(input_bytes_ + bytes);
  } catch (const HttpError&) {
    outgrown_ = std::current_exception();
    ending_ = Metrics::Ending::failed;
    streams_ = {};
    generating_.clear();
    embedding_.reset();
    allowance_.release();
    group_.wake();
  }
}

std::optional<Generation::Part> Generation::poll() {
  if (outgrown_) std::rethrow_exception(outgrown_);
  for (; !ended() && streams_[reading_].wait_for({}); ++reading_) {
    std::optional<Delta> delta;
    try {
      delta = streams_[reading_].next();
    } catch (const Error&) {
      ending_ = Metrics::Ending::failed;
      throw;
    }
    if (!delta) continue;
    // Clients know neither of these finish reasons, and must not take the text for a good one.
    if (delta->finish_reason == FinishReason::cancelled) throw cancellation();
    if (delta->finish_reason == FinishReason::invalid) {
      ending_ = Metrics::Ending::failed;
      throw HttpError(500, "invalid_output",
                      "the output or a tool call fails its JSON schema, or a stop string cut its "
                      "constraint short");
    }
    if (!to_first_token_ && !embedding_ && !delta->prompt_progress) {
      to_first_token_ = Clock::now() - arrival_;
      metrics_.count_first_token(*to_first_token_);
    }
    return Part{reading_, *std::move(delta)};
  }
  return std::nullopt;
}

Outcome Generation::finish() {
  Outcome outcome{.to_first_token = to_first_token_.value_or(Clock::duration())};
  for (Stream& stream : generating_) outcome.results.push_back(stream.result());
  if (embedding_) outcome.embeddings = embedding_->result();
  outcome.to_end = Clock::now() - arrival_;
  ending_ = Metrics::Ending::completed;
  return outcome;
}

}  // namespace cria::server
