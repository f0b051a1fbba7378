#include "engine/backend/cuda/group/rank_threads.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "cria/error.h"

namespace cria::cuda {
namespace {

// Timeouts are counted in these, so that time which the process spends suspended is left out.
constexpr std::chrono::milliseconds kTick(100);
// A rank that has been aborted should come back at once.
constexpr std::chrono::duration<double> kTimeoutAfterFailure(30);

/// A fault of the file or of the caller is no GPU's own, and stays as it is.
std::exception_ptr naming(const std::string& gpu, const std::exception_ptr& thrown) try {
  std::rethrow_exception(thrown);
} catch (const Error& error) {
  if (error.code() != ErrorCode::device && error.code() != ErrorCode::out_of_memory) return thrown;
  return std::make_exception_ptr(Error(error.code(), fmt::format("{}: {}", gpu, error.what())));
} catch (...) {
  return thrown;
}

}  // namespace

RankThreads::RankThreads(std::vector<std::string> names, std::chrono::duration<double> timeout)
    : names_(std::move(names)),
      timeout_(timeout),
      is_busy_(names_.size()),
      has_arrived_(names_.size()) {
  for (int rank = 0; rank < std::ssize(names_); ++rank) {
    threads_.emplace_back([this, rank](const std::stop_token& stop) { serve(stop, rank); });
  }
}

void RankThreads::serve(const std::stop_token& stop, int rank) {
  Lock lock(mutex_);
  while (posted_.wait(lock, stop, [&] { return bool{is_busy_[rank]}; })) {
    lock.unlock();
    try {
      task_(rank);
    } catch (...) {
      fail(rank, std::current_exception());
    }
    lock.lock();
    is_busy_[rank] = false;
    if (is_idle()) finished_.notify_one();
  }
}

void RankThreads::post(Task task) {
  task_ = std::move(task);
  is_busy_.assign(is_busy_.size(), true);
  posted_.notify_all();
}

bool RankThreads::is_idle() const {
  return std::find(is_busy_.begin(), is_busy_.end(), true) == is_busy_.end();
}

bool RankThreads::wait_until_idle(Lock& lock, const std::function<void()>& meanwhile) {
  const auto limit = [&] { return failure_ ? kTimeoutAfterFailure : timeout_; };
  for (idle_ticks_ = 0; idle_ticks_ * kTick < limit(); ++idle_ticks_) {
    if (finished_.wait_for(lock, kTick, [&] { return is_idle(); })) return true;
    if (!meanwhile || failure_) continue;
    lock.unlock();
    try {
      meanwhile();
    } catch (...) {
      fail(std::nullopt, std::current_exception());
    }
    lock.lock();
  }
  std::vector<std::string> silent;
  for (size_t rank = 0; rank < names_.size(); ++rank) {
    if (is_busy_[rank] && !has_arrived_[rank]) silent.push_back(names_[rank]);
  }
  set_failure(std::make_exception_ptr(Error(
      ErrorCode::device, fmt::format("{} did not answer in {} s; see CRIA_GPU_TIMEOUT_SECONDS",
                                     fmt::join(silent, ", "), timeout_.count()))));
  return false;
}

void RankThreads::run(Task task, const std::function<void()>& meanwhile) {
  Lock lock(mutex_);
  if (!failure_) {
    post(std::move(task));
    wait_until_idle(lock, meanwhile);
  }
  if (failure_) std::rethrow_exception(failure_);
}

bool RankThreads::clean_up(Task task) {
  Lock lock(mutex_);
  if (!wait_until_idle(lock)) return false;
  post(std::move(task));
  // A step that is stuck in flight shows only now. The failure aborts it, so wait once more.
  const bool had_failed = failure_ != nullptr;
  return wait_until_idle(lock) || (!had_failed && wait_until_idle(lock));
}

int64_t RankThreads::least(int rank, int64_t own) {
  Lock lock(mutex_);
  has_arrived_[rank] = true;
  const auto arrived = std::count(has_arrived_.begin(), has_arrived_.end(), true);
  least_so_far_ = arrived == 1 ? own : std::min(least_so_far_, own);
  const int64_t round = round_;
  if (arrived == std::ssize(names_)) {
    agreed_ = least_so_far_;
    has_arrived_.assign(names_.size(), false);
    idle_ticks_ = 0;
    ++round_;
    failed_or_agreed_.notify_all();
  }
  failed_or_agreed_.wait(lock, [&] { return round_ != round || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  return agreed_;
}

void RankThreads::note_progress() {
  const Lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  idle_ticks_ = 0;
}

void RankThreads::fail(std::optional<int> rank, const std::exception_ptr& error) {
  const std::exception_ptr named =
      naming(rank ? names_[*rank] : fmt::to_string(fmt::join(names_, ", ")), error);
  const Lock lock(mutex_);
  set_failure(named);
}

void RankThreads::set_failure(const std::exception_ptr& error) {
  if (!failure_) failure_ = error;
  failed_or_agreed_.notify_all();
}

void RankThreads::throw_if_failed() const {
  const Lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
}

bool RankThreads::wait_for_failure(const std::stop_token& stop) const {
  Lock lock(mutex_);
  return failed_or_agreed_.wait_for(lock, stop, kTick, [&] { return failure_ != nullptr; });
}

}  // namespace cria::cuda
