#pragma once

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <functional>
#include <memory>

#include "tools/server/http/connection.h"

/// How a coroutine on the event loop waits for other threads.
namespace cria::server {

using Work = std::function<void()>;

/// A fixed number of threads, for work that would hold up the event loop.
class Workers {
 public:
  explicit Workers(size_t threads) : pool_(threads) {}

  /// Resumes the caller, on its own thread, once `work` has run. Rethrows what `work` throws.
  awaitable<void> run(Work work) {
    return asio::co_spawn(pool_, call(std::move(work)), asio::use_awaitable);
  }

 private:
  static awaitable<void> call(Work work) {
    work();
    co_return;
  }

  asio::thread_pool pool_;
};

/// Calls a function on the event loop at intervals, for as long as it lives.
class Repeater {
 public:
  Repeater(const asio::any_io_executor& loop, Clock::duration interval, Work work)
      : state_(
            std::make_shared<State>(State{asio::steady_timer(loop), interval, std::move(work)})) {
    schedule(state_);
  }

 private:
  struct State {
    asio::steady_timer timer;
    Clock::duration interval;
    Work work;
  };

  static void schedule(const std::shared_ptr<State>& state) {
    state->timer.expires_after(state->interval);
    state->timer.async_wait([weak = std::weak_ptr(state)](error_code) {
      if (const std::shared_ptr<State> alive = weak.lock()) {
        alive->work();
        schedule(alive);
      }
    });
  }

  std::shared_ptr<State> state_;
};

/// Lets any thread wake a coroutine. A wake is lost unless the coroutine is in `wait` when the loop
/// delivers it, so do not suspend between checking a condition and waiting for it.
class Alarm {
 public:
  explicit Alarm(const asio::any_io_executor& loop)
      : timer_(std::make_shared<asio::steady_timer>(loop, Connection::kNever)) {}

  /// May outlive this object.
  [[nodiscard]] std::function<void()> waker() const {
    return [loop = timer_->get_executor(), timer = timer_] {
      asio::post(loop, [timer] { timer->cancel(); });
    };
  }

  awaitable<void> wait() {
    return timer_->async_wait(asio::redirect_error(asio::use_awaitable, cancelled_));
  }

 private:
  std::shared_ptr<asio::steady_timer> timer_;
  error_code cancelled_;
};

}  // namespace cria::server
