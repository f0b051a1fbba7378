#include "engine/output/channel.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

namespace cria {
namespace {

/// Appends `part`, and returns where it is.
template <class Range, class Items>
Range extend(Items& whole, const Items& part) {
  const Range range{static_cast<uint32_t>(whole.size()), static_cast<uint32_t>(part.size())};
  whole.insert(whole.end(), part.begin(), part.end());
  return range;
}

/// Empty if the request did not ask for this list.
template <class Items, class Range>
Items slice(const Items& whole, Range range) {
  if (whole.empty()) return {};
  return Items(whole.begin() + range.first, whole.begin() + range.first + range.size);
}

size_t text_bytes(const Delta& delta) {
  size_t bytes = delta.text.size() + delta.reasoning.size();
  for (const ToolCall& call : delta.tool_calls)
    bytes += sizeof(call) + call.name.size() + call.arguments.size();
  return bytes;
}

/// What a token's id, logprob and alternatives take in a result.
size_t bytes_per_token(const Job& job) {
  const int alternatives = job.row.logprobs;
  if (alternatives <= 0) return sizeof(Token) + (alternatives == 0 ? sizeof(float) : 0);
  return sizeof(std::vector<TokenLogprob>) + (alternatives + 1) * sizeof(TokenLogprob);
}

}  // namespace

Channel::Channel(Job job, std::shared_ptr<ChannelListener> listener, size_t max_bytes)
    : job_(std::move(job)),
      listener_(std::move(listener)),
      max_bytes_(max_bytes),
      open_choices_(job_.choices) {
  result_.choices.resize(job_.choices, {.finish_reason = FinishReason::cancelled});
  result_.seed = job_.row.seed;
  result_.prompt_tokens = static_cast<int>(job_.prompt.size());
  result_.dropped_messages = job_.dropped_messages;
  if (job_.echo) result_.prompt_logprobs.emplace_back();
  if (job_.echo && job_.row.logprobs > 0) result_.prompt_top_logprobs.emplace_back();
}

/// Call this before the change that it announces. The mutex keeps the reader from looking too soon.
void Channel::wake_reader() {
  has_part_.notify_all();
  if (watch_ && !readable()) watch_->list->add(watch_);
}

void Channel::stamp(double& seconds) const {
  if (seconds > 0) return;
  seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - arrival_).count();
}

void Channel::end() {
  Timings& timings = result_.timings;
  stamp(timings.total_seconds);
  if (timings.first_token_seconds == 0) timings.first_token_seconds = timings.total_seconds;
  if (timings.queue_seconds == 0) timings.queue_seconds = timings.first_token_seconds;
  wake_reader();
  open_choices_ = 0;
  has_ended_.notify_all();
  if (listener_) listener_->on_end(job_);
}

/// Whether the result may grow by this much. If that is too large, the request fails.
bool Channel::take_bytes(size_t bytes) {
  if (open_choices_ == 0) return false;
  output_bytes_ += bytes;
  if (output_bytes_ <= max_bytes_) return true;
  result_.error =
      Error(ErrorCode::invalid_request,
            fmt::format("the result is larger than {} MiB; lower n, max_tokens or logprobs",
                        max_bytes_ >> 20));
  abandoned_ = true;
  if (listener_) listener_->on_cancel();
  end();
  return false;
}

void Channel::push(const Delta& delta) {
  const std::scoped_lock lock(mutex_);
  if (!take_bytes(sizeof(Part) + text_bytes(delta) + delta.tokens.size() * bytes_per_token(job_)))
    return;
  Choice& choice = result_.choices[delta.index];
  if (!delta.tokens.empty()) stamp(result_.timings.first_token_seconds);
  using Range = Part::Range;
  const Part part{.choice = delta.index,
                  .text = extend<Range>(choice.text, delta.text),
                  .tokens = extend<Range>(choice.tokens, delta.tokens),
                  .reasoning = extend<Range>(choice.reasoning, delta.reasoning),
                  .calls = extend<Range>(choice.tool_calls, delta.tool_calls),
                  .reasoning_tokens = static_cast<uint16_t>(delta.reasoning_tokens),
                  .last = delta.finish_reason.has_value()};
  extend<Range>(choice.logprobs, delta.logprobs);
  extend<Range>(choice.top_logprobs, delta.top_logprobs);
  choice.reasoning_tokens += delta.reasoning_tokens;
  wake_reader();
  parts_.push_back(part);
  if (!part.last) return;
  choice.finish_reason = *delta.finish_reason;
  choice.score = delta.score;
  choice.stop_string = delta.stop_string;
  if (--open_choices_ == 0) end();
}

void Channel::end_choices(int first, FinishReason reason) {
  for (Delta delta{.index = first, .finish_reason = reason}; delta.index < job_.choices;
       ++delta.index) {
    push(delta);
  }
}

void Channel::add_prompt_logprob(float logprob, std::span<const Sampled> top) {
  const std::scoped_lock lock(mutex_);
  if (!take_bytes(bytes_per_token(job_))) return;
  result_.prompt_logprobs.emplace_back(logprob);
  if (job_.row.logprobs > 0) result_.prompt_top_logprobs.push_back(job_.likeliest(top));
}

void Channel::note_start() {
  const std::scoped_lock lock(mutex_);
  stamp(result_.timings.queue_seconds);
}

void Channel::push_progress(int tokens) {
  const std::scoped_lock lock(mutex_);
  if (tokens <= progress_ || !take_bytes(sizeof(Part))) return;
  progress_ = tokens;
  wake_reader();
  parts_.push_back({.progress = tokens});
}

void Channel::set_cached_tokens(int tokens) {
  const std::scoped_lock lock(mutex_);
  if (open_choices_ > 0) result_.cached_tokens = tokens;
}

void Channel::keep_choices(int count) {
  const std::scoped_lock lock(mutex_);
  if (open_choices_ > 0) result_.choices.resize(open_choices_ = count);
}

void Channel::fail(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (open_choices_ == 0) return;
  result_.error = error;
  abandoned_ = true;
  end();
}

std::optional<Delta> Channel::next() {
  home_.require_current();
  std::unique_lock lock(mutex_);
  has_part_.wait(lock, [&] { return readable(); });
  if (parts_read_ == parts_.size()) {
    if (result_.error) throw Error(*result_.error);
    return std::nullopt;
  }
  const Part& part = parts_[parts_read_++];
  if (part.progress > 0) return Delta{.prompt_progress = {{part.progress, result_.prompt_tokens}}};
  const Choice& choice = result_.choices[part.choice];
  return Delta{.index = part.choice,
               .text = slice(choice.text, part.text),
               .tokens = slice(choice.tokens, part.tokens),
               .logprobs = slice(choice.logprobs, part.tokens),
               .top_logprobs = slice(choice.top_logprobs, part.tokens),
               .finish_reason = part.last ? std::optional(choice.finish_reason) : std::nullopt,
               .score = part.last ? choice.score : std::nullopt,
               .reasoning = slice(choice.reasoning, part.reasoning),
               .reasoning_tokens = part.reasoning_tokens,
               .tool_calls = slice(choice.tool_calls, part.calls),
               .stop_string = part.last ? choice.stop_string : std::nullopt};
}

bool Channel::wait_for(std::chrono::milliseconds timeout) {
  // The clock counts nanoseconds, and `milliseconds::max()` would overflow it.
  constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
  if (!home_.is_current()) return true;  // since `next` throws at once
  std::unique_lock lock(mutex_);
  if (timeout.count() <= 0) return readable();  // even a wait of no time costs a system call
  return has_part_.wait_for(lock, std::min(timeout, kLongest), [&] { return readable(); });
}

void Channel::watch(std::shared_ptr<ReadyStreams::Watch> watch) {
  if (!home_.is_current()) return;
  const std::scoped_lock lock(mutex_);
  watch_.swap(watch);
  if (watch_ && readable()) watch_->list->add(watch_);
}

bool Channel::wait_for_end(std::chrono::milliseconds timeout) {
  home_.require_current();
  std::unique_lock lock(mutex_);
  const auto has_ended = [&] { return open_choices_ == 0; };
  return timeout.count() > 0 ? has_ended_.wait_for(lock, timeout, has_ended) : has_ended();
}

Result Channel::outcome() {
  home_.require_current();
  std::unique_lock lock(mutex_);
  has_ended_.wait(lock, [&] { return open_choices_ == 0; });
  return result_;
}

void Channel::cancel() {
  if (!home_.is_current()) return;
  const std::scoped_lock lock(mutex_);
  if (open_choices_ == 0) return;
  abandoned_ = true;
  if (listener_) listener_->on_cancel();
}

}  // namespace cria
