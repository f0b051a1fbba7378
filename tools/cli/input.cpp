#include "tools/cli/input.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "engine/base/utf8.h"

namespace cria::cli {

Input::Input(const std::string& path, std::stop_token stop)
    : is_standard_(path == "-"),
      name_(is_standard_ ? "standard input" : path),
      stop_(std::move(stop)),
      block_(1 << 16),
      descriptor_(is_standard_ ? STDIN_FILENO : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) fail();
}

Input::~Input() {
  if (!is_standard_) close(descriptor_);
}

Input::Found Input::read_line(std::string& line, std::size_t max_bytes) {
  return read_until("\n", line, max_bytes);
}

Input::Found Input::read_rest(std::string& text, std::size_t max_bytes) {
  return read_until({}, text, max_bytes);
}

/// `ends` is one character, or none.
Input::Found Input::read_until(std::string_view ends, std::string& text, std::size_t max_bytes) {
  text.clear();
  while (!unread_.empty() || refill()) {
    const std::size_t end = ends.empty() ? unread_.npos : unread_.find(ends);
    const std::size_t wanted = std::min(end, unread_.size());
    const std::size_t taken = std::min(wanted, max_bytes - text.size());
    text += unread_.substr(0, taken);
    unread_.remove_prefix(taken);
    if (taken < wanted) return Found::too_much;
    if (end == unread_.npos) continue;
    unread_.remove_prefix(1);
    return Found::text;
  }
  return text.empty() || stop_.stop_requested() ? Found::end : Found::text;
}

bool Input::refill() {
  constexpr int kMillisecondsBetweenChecks = 50;
  while (!has_ended_ && !stop_.stop_requested()) {
    pollfd source{.fd = descriptor_, .events = POLLIN};
    const int ready = poll(&source, 1, stop_.stop_possible() ? kMillisecondsBetweenChecks : -1);
    if (ready == 0) continue;
    const ssize_t count = ready < 0 ? -1 : read(descriptor_, block_.data(), block_.size());
    if (count > 0) {
      unread_ = {block_.data(), static_cast<std::size_t>(count)};
      return true;
    }
    has_ended_ = count == 0;
    if (count < 0 && errno != EINTR && errno != EAGAIN) fail();
  }
  return false;
}

void Input::fail() const {
  const int cause = errno;
  throw std::system_error(cause, std::generic_category(), "cannot read " + name_);
}

std::string_view trim_saved_line(std::string_view line) {
  line = without_byte_order_mark(line);
  return line.substr(0, line.find_last_not_of(" \t\r") + 1);
}

}  // namespace cria::cli
