#pragma once

// Threads that owe nothing to the host's: neither signals, floating-point settings nor stack size.

#include <pthread.h>

#include <future>
#include <memory>
#include <stop_token>
#include <system_error>
#include <type_traits>
#include <utility>

#include "engine/base/floating_point.h"
#include "engine/base/guest.h"

namespace cria {

/// Like `std::jthread`, whose stack size cannot be chosen. It takes no signals and has the default
/// floating-point settings. The threads that it starts in turn, CUDA's among them, inherit both.
class Thread {
 public:
  /// `work` may take a `std::stop_token`, and must not throw. Throws `std::system_error`.
  template <class Work>
  explicit Thread(Work work) {
    auto call = [work = std::move(work), stop = stop_.get_token()]() mutable {
      if constexpr (std::is_invocable_v<Work, std::stop_token>) {
        work(stop);
      } else {
        work();
      }
    };
    using Call = decltype(call);
    auto owned = std::make_unique<Call>(std::move(call));
    const auto run = [](void* given) -> void* {
      (*std::unique_ptr<Call>(static_cast<Call*>(given)))();
      return nullptr;
    };
    start(run, owned.get());
    std::ignore = owned.release();
  }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  ~Thread() {
    request_stop();
    const Uncancellable uncancellable;
    pthread_join(id_, nullptr);
  }

  void request_stop() { stop_.request_stop(); }
  [[nodiscard]] bool is_current() const { return pthread_equal(id_, pthread_self()) != 0; }

 private:
  void start(void* (*run)(void*), void* argument) {
    constexpr size_t kStackBytes = size_t{8} << 20;
    const SignalsBlocked blocked;
    const DefaultFloatingPoint floating_point;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, kStackBytes);
    const int failure = pthread_create(&id_, &attributes, run, argument);
    pthread_attr_destroy(&attributes);
    if (failure != 0)
      throw std::system_error(failure, std::generic_category(), "cannot start a thread");
  }

  std::stop_source stop_;
  pthread_t id_{};
};

/// Returns or throws what `call` does on a `Thread`. For work that recurses deeply, since the
/// caller's stack may be small, or that changes its thread's state.
template <class Call>
std::invoke_result_t<Call> on_own_thread(Call call) {
  std::packaged_task<std::invoke_result_t<Call>()> task(std::move(call));
  auto result = task.get_future();
  {
    const Thread thread(std::move(task));
  }
  return result.get();
}

}  // namespace cria
