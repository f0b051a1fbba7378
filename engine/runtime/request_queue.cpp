#include "engine/runtime/request_queue.h"

#include <fmt/format.h>

#include <utility>

#include "engine/base/readable.h"

namespace cria {

std::shared_ptr<Channel> RequestQueue::push(Job job, WhenFull when_full) {
  const size_t bytes = job.bytes();
  std::unique_lock lock(mutex_);
  if (when_full == WhenFull::refuse && !can_answer(bytes)) {
    throw Error(ErrorCode::queue_full,
                fmt::format("the queue is full: {} requests are unfinished, and hold {}",
                            status_.unfinished_requests, readable_bytes(bytes_)));
  }
  has_room_.wait(lock, [&] { return can_answer(bytes); });
  return admit(std::move(job), bytes);
}

std::shared_ptr<Channel> RequestQueue::push_within(Job& job, std::chrono::milliseconds timeout) {
  const size_t bytes = job.bytes();
  std::unique_lock lock(mutex_);
  if (!has_room_.wait_for(lock, timeout, [&] { return can_answer(bytes); })) return nullptr;
  return admit(std::move(job), bytes);
}

bool RequestQueue::can_answer(size_t bytes) const {
  const auto unfinished = status_.unfinished_requests;
  return status_.error || unfinished == 0 ||
         (unfinished < capacity_ && bytes_ + bytes <= max_bytes_);
}

std::shared_ptr<Channel> RequestQueue::admit(Job job, size_t bytes) {
  if (status_.error) throw Error(*status_.error);
  arrivals_.push_back(std::make_shared<Channel>(std::move(job), shared_from_this()));
  ++status_.unfinished_requests;
  bytes_ += bytes;
  notify_engine();
  return arrivals_.back();
}

void RequestQueue::wake() {
  const std::scoped_lock lock(mutex_);
  notify_engine();
}

void RequestQueue::stop() {
  const std::scoped_lock lock(mutex_);
  events_.stop = true;
  notify_engine();
}

Status RequestQueue::status() const {
  const std::scoped_lock lock(mutex_);
  return status_;
}

RequestQueue::Events RequestQueue::take(Channels& arrivals, bool wait) {
  std::unique_lock lock(mutex_);
  has_news_.wait(lock, [&] { return news_ || !wait; });
  news_ = false;
  arrivals.swap(arrivals_);
  return std::exchange(events_, {});
}

void RequestQueue::fail(const Error& error) {
  std::unique_lock lock(mutex_);
  if (!status_.error) status_.error = error;
  has_room_.notify_all();
  const Channels untaken = std::exchange(arrivals_, {});
  lock.unlock();
  for (const std::shared_ptr<Channel>& channel : untaken) channel->fail(error);
}

void RequestQueue::on_cancel() {
  const std::scoped_lock lock(mutex_);
  events_.cancellation = true;
  notify_engine();
}

void RequestQueue::on_end(const Job& job) {
  const std::scoped_lock lock(mutex_);
  --status_.unfinished_requests;
  bytes_ -= job.bytes();
  has_room_.notify_all();
}

void RequestQueue::notify_engine() {
  news_ = true;
  has_news_.notify_one();
}

}  // namespace cria
