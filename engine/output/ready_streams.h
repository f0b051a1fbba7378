#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

namespace cria {

/// What is behind `Wakeup`: the streams that have become ready, and an eventfd that is readable
/// while there are any.
class ReadyStreams {
 public:
  /// Belongs to the channel that it watches.
  struct Watch {
    std::shared_ptr<ReadyStreams> list;
    std::uint64_t tag = 0;
    bool is_listed = false;  ///< Guarded by the list's mutex.
  };

  ReadyStreams();
  ReadyStreams(const ReadyStreams&) = delete;
  ReadyStreams& operator=(const ReadyStreams&) = delete;
  ~ReadyStreams();

  [[nodiscard]] int descriptor() const { return descriptor_; }
  void add(const std::shared_ptr<Watch>& watch);
  std::vector<std::uint64_t> take();

 private:
  int descriptor_;
  std::mutex mutex_;  // taken after a channel's
  std::vector<std::weak_ptr<Watch>> watches_;
};

}  // namespace cria
