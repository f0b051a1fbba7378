#pragma once

#include <sys/types.h>

#include <array>
#include <atomic>
#include <chrono>
#include <stop_token>
#include <string_view>
#include <utility>

namespace cria::server {

using Clock = std::chrono::steady_clock;

/// Owns a file descriptor, or -1.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

/// For `poll`: the time left, rounded up.
int milliseconds_until(Clock::time_point deadline);

/// One client's socket. No call waits on the client for ever, or reads more than was allowed.
class Connection {
 public:
  /// Longer than load balancers' usual minute, so that they are the ones to close.
  static constexpr std::chrono::seconds kIdleTime{75};
  /// For a whole request to arrive, and for a reader to take any more of its reply.
  static constexpr std::chrono::seconds kTransferTime{60};

  /// `draining` is a descriptor that becomes readable when the server stops taking requests.
  Connection(Descriptor socket, int draining) : socket_(std::move(socket)), draining_(draining) {}

  /// Returns whether a request has begun to arrive, and starts its clock.
  bool await_request();
  /// Reads fail after this many more bytes.
  void allow(size_t bytes) { allowance_ = bytes; }
  /// As `recv`.
  ssize_t read(char* out, size_t size);
  bool write(std::string_view bytes);
  /// Discards what the client still sends, since closing on unread bytes would destroy our reply.
  void linger();

  [[nodiscard]] bool overran() const { return allowance_ == 0; }
  [[nodiscard]] bool timed_out() const { return Clock::now() >= read_deadline_; }
  [[nodiscard]] bool draining() const;
  /// Stopped once the reply is no longer worth computing.
  [[nodiscard]] std::stop_token abandoned() const { return abandon_.get_token(); }

  // Any thread may call these.

  [[nodiscard]] int socket() const { return socket_.get(); }
  void abandon() { abandon_.request_stop(); }
  /// Also makes every read and write fail.
  void cut();
  /// Since when it has waited for its client. The end of time if it is not waiting, or was cut.
  [[nodiscard]] Clock::time_point waiting_since() const;

 private:
  /// Returns whether the socket became ready before the deadline, and before `unless` did.
  bool wait(short events, Clock::time_point deadline, int unless = -1);
  ssize_t fill();

  Descriptor socket_;
  int draining_;
  std::array<char, 16384> buffer_{};
  std::string_view unread_;  // in `buffer_`
  size_t allowance_ = 0;
  Clock::time_point read_deadline_;
  std::stop_source abandon_;
  std::atomic<Clock::time_point> waiting_since_ = Clock::time_point::max();
  std::atomic<bool> cut_ = false;
};

}  // namespace cria::server
