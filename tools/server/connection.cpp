#include "tools/server/connection.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>

namespace cria::server {

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

int milliseconds_until(Clock::time_point deadline) {
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT_MAX));
}

bool Connection::wait(short events, Clock::time_point deadline, int unless) {
  pollfd watched[] = {{socket(), events, 0}, {unless, POLLIN, 0}};
  waiting_since_ = Clock::now();
  while (poll(watched, 2, milliseconds_until(deadline)) < 0 && errno == EINTR) continue;
  waiting_since_ = Clock::time_point::max();
  return watched[0].revents != 0;
}

bool Connection::await_request() {
  if (unread_.empty() && !wait(POLLIN, Clock::now() + kIdleTime, draining_)) return false;
  read_deadline_ = Clock::now() + kTransferTime;
  return !unread_.empty() || fill() > 0;
}

ssize_t Connection::fill() {
  while (!timed_out()) {
    const ssize_t count = recv(socket(), buffer_.data(), buffer_.size(), MSG_DONTWAIT);
    if (count >= 0) unread_ = {buffer_.data(), static_cast<size_t>(count)};
    if (count >= 0 || errno != EAGAIN) return count;
    wait(POLLIN, read_deadline_);
  }
  return -1;
}

ssize_t Connection::read(char* out, size_t size) {
  if (overran()) return -1;
  if (const ssize_t count = unread_.empty() ? fill() : 1; count <= 0) return count;
  const size_t count = unread_.copy(out, std::min(size, allowance_));
  unread_.remove_prefix(count);
  allowance_ -= count;
  return static_cast<ssize_t>(count);
}

bool Connection::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = send(socket(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EAGAIN || !wait(POLLOUT, Clock::now() + kTransferTime)) {
      cut();
      return false;
    }
  }
  return true;
}

void Connection::linger() {
  shutdown(socket(), SHUT_WR);
  read_deadline_ = Clock::now() + std::chrono::seconds(5);
  while (fill() > 0) continue;
}

bool Connection::draining() const {
  pollfd event{draining_, POLLIN, 0};
  return poll(&event, 1, 0) > 0;
}

void Connection::cut() {
  cut_ = true;
  shutdown(socket(), SHUT_RDWR);
  abandon();
}

Clock::time_point Connection::waiting_since() const {
  return cut_ ? Clock::time_point::max() : waiting_since_.load();
}

}  // namespace cria::server
