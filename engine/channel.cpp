#include "engine/channel.h"

#include <utility>

namespace cria {
namespace {

template <class T>
void extend(std::vector<T>& whole, const std::vector<T>& part) {
  whole.insert(whole.end(), part.begin(), part.end());
}

void join(const Delta& delta, Result& result) {
  Choice& choice = result.choices[delta.index];
  choice.text += delta.text;
  extend(choice.tokens, delta.tokens);
  extend(choice.logprobs, delta.logprobs);
  extend(choice.top_logprobs, delta.top_logprobs);
  if (delta.finish_reason) choice.finish_reason = *delta.finish_reason;
}

}  // namespace

Channel::Channel(Job job, std::shared_ptr<Mailbox> mailbox)
    : job_(std::move(job)), mailbox_(std::move(mailbox)), open_choices_(job_.choices) {
  result_.choices.resize(job_.choices);
  result_.seed = job_.row.seed;
  result_.prompt_tokens = static_cast<int>(job_.prompt.size());
  if (job_.echo) result_.prompt_logprobs.emplace_back();
}

/// Gives up the place in the queue before the reader can see the end and submit again.
void Channel::end() {
  open_choices_ = 0;
  changed_.notify_all();
  const std::scoped_lock lock(mailbox_->mutex);
  --mailbox_->unfinished;
  mailbox_->has_room.notify_one();
}

void Channel::push(Delta delta) {
  const std::scoped_lock lock(mutex_);
  if (open_choices_ == 0) return;
  join(delta, result_);
  if (delta.finish_reason && --open_choices_ == 0) end();
  if (!reader_wants_parts_) return;
  unread_.push_back(std::move(delta));
  changed_.notify_all();
}

void Channel::add_prompt_logprob(float logprob) {
  const std::scoped_lock lock(mutex_);
  if (open_choices_ > 0) result_.prompt_logprobs.emplace_back(logprob);
}

void Channel::fail(const Error& error) {
  const std::scoped_lock lock(mutex_);
  if (open_choices_ == 0) return;
  error_ = error;
  abandoned_ = true;
  end();
}

std::optional<Delta> Channel::next() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return !unread_.empty() || open_choices_ == 0; });
  if (unread_.empty()) {
    if (error_) throw Error(*error_);
    return std::nullopt;
  }
  Delta delta = std::move(unread_.front());
  unread_.pop_front();
  return delta;
}

Result Channel::result() {
  std::unique_lock lock(mutex_);
  reader_wants_parts_ = false;
  unread_.clear();
  changed_.wait(lock, [&] { return open_choices_ == 0; });
  if (error_) throw Error(*error_);
  return result_;
}

void Channel::cancel() {
  const std::scoped_lock lock(mutex_);
  if (open_choices_ == 0) return;
  abandoned_ = true;
  const std::scoped_lock mailbox_lock(mailbox_->mutex);
  mailbox_->has_cancellation = true;
  mailbox_->has_work.notify_one();
}

}  // namespace cria
