#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "cria/export.h"
#include "cria/stream.h"

namespace cria {

class ReadyStreams;

/// Tells an event loop which of its streams have something to read, through one file descriptor.
/// The engine runs none of your code. Any thread may call any method, and the streams may belong to
/// several engines and outlive this. One that has been moved from may only be assigned to or
/// destroyed.
class CRIA_API Wakeup {
 public:
  Wakeup();
  Wakeup(Wakeup&& other) noexcept;
  Wakeup& operator=(Wakeup&& other) noexcept;
  ~Wakeup();

  /// Readable from when a stream becomes ready until `take`. Wait on it with `poll`, `epoll` or
  /// your loop, but neither read nor close it.
  [[nodiscard]] int descriptor() const;

  /// From now on, `take` gives `tag` whenever the stream's `next` has changed from waiting to not
  /// waiting, and once if it would not wait now. This replaces any earlier watch of the stream.
  void watch(Stream& stream, std::uint64_t tag);

  /// Returns at once, with the tags of the streams that have become ready and have not been
  /// dropped. Read each until it ends or `wait_for({})` is false, or it will not be given again.
  [[nodiscard]] std::vector<std::uint64_t> take();

 private:
  std::shared_ptr<ReadyStreams> ready_;
};

}  // namespace cria
