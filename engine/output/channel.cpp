#include "engine/output/channel.h"

#include <algorithm>
#include <utility>

namespace cria {
namespace {

template <class T>
void extend(std::vector<T>& whole, const std::vector<T>& part) {
  for (const T& item : part) whole.push_back(item);
}

/// Empty if the request did not ask for this list.
template <class T>
std::vector<T> slice(const std::vector<T>& whole, size_t first, size_t count) {
  if (whole.empty()) return {};
  return {whole.begin() + first, whole.begin() + first + count};
}

}  // namespace

Channel::Channel(Job job, std::shared_ptr<ChannelListener> listener)
    : job_(std::move(job)), listener_(std::move(listener)), open_choices_(job_.choices) {
  result_.choices.resize(job_.choices, {.finish_reason = FinishReason::cancelled});
  result_.seed = job_.row.seed;
  result_.prompt_tokens = static_cast<int>(job_.prompt.size());
  if (job_.echo) result_.prompt_logprobs.emplace_back();
  if (job_.echo && job_.row.logprobs > 0) result_.prompt_top_logprobs.emplace_back();
}

/// Call this before the change that it announces. The mutex keeps the reader from looking too soon.
void Channel::wake_reader() {
  has_part_.notify_all();
  if (on_ready_ && !readable()) on_ready_();
}

void Channel::end() {
  wake_reader();
  open_choices_ = 0;
  has_ended_.notify_all();
  if (listener_) listener_->on_end();
}

void Channel::push(const Delta& delta) {
  const std::scoped_lock lock(mutex_);
  if (open_choices_ == 0) return;
  Choice& choice = result_.choices[delta.index];
  const auto size_of = [](const auto& items) { return static_cast<uint32_t>(items.size()); };
  const Part part{delta.index,           size_of(choice.text),
                  size_of(delta.text),   size_of(choice.tokens),
                  size_of(delta.tokens), delta.finish_reason.has_value()};
  choice.text += delta.text;
  extend(choice.tokens, delta.tokens);
  extend(choice.logprobs, delta.logprobs);
  extend(choice.top_logprobs, delta.top_logprobs);
  wake_reader();
  parts_.push_back(part);
  if (!part.last) return;
  choice.finish_reason = *delta.finish_reason;
  choice.score = delta.score;
  if (--open_choices_ == 0) end();
}

void Channel::add_prompt_logprob(float logprob, std::span<const Sampled> top) {
  const std::scoped_lock lock(mutex_);
  if (open_choices_ == 0) return;
  result_.prompt_logprobs.emplace_back(logprob);
  if (job_.row.logprobs > 0) result_.prompt_top_logprobs.push_back(job_.likeliest(top));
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
  std::unique_lock lock(mutex_);
  has_part_.wait(lock, [&] { return readable(); });
  if (parts_read_ == parts_.size()) {
    if (result_.error) throw Error(*result_.error);
    return std::nullopt;
  }
  const Part& part = parts_[parts_read_++];
  const Choice& choice = result_.choices[part.choice];
  return Delta{.index = part.choice,
               .text = choice.text.substr(part.first_byte, part.bytes),
               .tokens = slice(choice.tokens, part.first_token, part.tokens),
               .logprobs = slice(choice.logprobs, part.first_token, part.tokens),
               .top_logprobs = slice(choice.top_logprobs, part.first_token, part.tokens),
               .finish_reason = part.last ? std::optional(choice.finish_reason) : std::nullopt,
               .score = part.last ? choice.score : std::nullopt};
}

bool Channel::wait_for(std::chrono::milliseconds timeout) {
  // The clock counts nanoseconds, and `milliseconds::max()` would overflow it.
  constexpr std::chrono::milliseconds kLongest = std::chrono::years(100);
  std::unique_lock lock(mutex_);
  if (timeout.count() <= 0) return readable();  // even a wait of no time costs a system call
  return has_part_.wait_for(lock, std::min(timeout, kLongest), [&] { return readable(); });
}

void Channel::on_ready(std::function<void()> callback) {
  const std::scoped_lock lock(mutex_);
  on_ready_.swap(callback);  // the old one is destroyed after the unlock
  if (on_ready_ && readable()) on_ready_();
}

Result Channel::outcome() {
  std::unique_lock lock(mutex_);
  has_ended_.wait(lock, [&] { return open_choices_ == 0; });
  return result_;
}

void Channel::cancel() {
  const std::scoped_lock lock(mutex_);
  if (open_choices_ == 0) return;
  abandoned_ = true;
  if (listener_) listener_->on_cancel();
}

}  // namespace cria
