#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <span>

#include "cria/export.h"
#include "cria/result.h"

namespace cria {

class Channel;

/// The output of one submitted request, as a range of `Delta`. Dropping it cancels the request.
/// One thread reads it at a time; any thread may cancel it. It may outlive its engine.
/// One that has been moved from may only be cancelled, assigned to or destroyed.
class CRIA_API Stream {
 public:
  class Iterator {
   public:
    using value_type = Delta;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Stream& stream) : stream_(&stream), delta_(stream.next()) {}
    const Delta& operator*() const { return *delta_; }
    const Delta* operator->() const { return &*delta_; }
    Iterator& operator++() {
      delta_ = stream_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t) const { return !delta_; }

   private:
    Stream* stream_;
    std::optional<Delta> delta_;
  };

  /// Internal: streams come from `Engine::submit`.
  explicit Stream(std::shared_ptr<Channel> channel);
  Stream(Stream&& other) noexcept;
  Stream& operator=(Stream&& other) noexcept;
  ~Stream();

  /// Waits for the next part; empty once every choice has finished. If the request failed, throws
  /// its `Error` after the parts that came before the failure.
  std::optional<Delta> next();

  /// Waits at most `timeout` until `next` would return without waiting; returns whether it would.
  /// An event loop passes no time, and waits on a `Wakeup`.
  [[nodiscard]] bool wait_for(std::chrono::milliseconds timeout);

  /// Waits for the end and returns the whole result, including the parts already read, or throws
  /// the request's `Error`.
  Result result();

  /// The seed in use, which is known from the start.
  [[nodiscard]] std::uint64_t seed() const;
  /// The tokens that the model is given. The view lasts as long as the stream.
  [[nodiscard]] std::span<const Token> prompt() const;
  /// About how much memory the output takes so far. It is kept for `result`, read or not.
  [[nodiscard]] std::size_t output_bytes() const;

  /// Returns at once. Choices still running finish with `FinishReason::cancelled`.
  void cancel() noexcept;

  Iterator begin() { return Iterator(*this); }
  static std::default_sentinel_t end() { return {}; }

 private:
  friend class EmbeddingStream;
  friend class Wakeup;
  std::shared_ptr<Channel> channel_;
};

}  // namespace cria
