#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <utility>

#include "cria/wakeup.h"

namespace cria::server {

/// Passes the engines' wake-ups on to the requests that they are for. For any thread.
class StreamWatcher {
 public:
  /// Calls `wake` whenever one of its streams has become ready, for as long as it lives.
  class Group {
   public:
    Group(StreamWatcher& watcher, std::function<void()> wake) : watcher_(watcher) {
      const std::scoped_lock lock(watcher_.mutex_);
      tag_ = watcher_.groups_made_++;
      watcher_.wakers_.emplace(tag_, std::move(wake));
    }
    Group(const Group&) = delete;
    Group& operator=(const Group&) = delete;
    ~Group() {
      const std::scoped_lock lock(watcher_.mutex_);
      watcher_.wakers_.erase(tag_);
    }

    void add(Stream& stream) const { watcher_.wakeup_.watch(stream, tag_); }
    void wake() const { watcher_.wake(tag_); }

   private:
    StreamWatcher& watcher_;
    uint64_t tag_ = 0;
  };

  /// Call `dispatch` whenever this is readable.
  [[nodiscard]] int descriptor() const { return wakeup_.descriptor(); }
  void dispatch() {
    for (const uint64_t tag : wakeup_.take()) wake(tag);
  }

 private:
  void wake(uint64_t tag) {
    const std::scoped_lock lock(mutex_);
    if (const auto found = wakers_.find(tag); found != wakers_.end()) found->second();
  }

  Wakeup wakeup_;
  std::mutex mutex_;
  std::map<uint64_t, std::function<void()>> wakers_;
  uint64_t groups_made_ = 0;
};

}  // namespace cria::server
