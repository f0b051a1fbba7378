#pragma once

#include <string>
#include <string_view>

#include "tools/server/message.h"
#include "tools/server/task.h"

namespace cria::server {

/// A line on standard error. If nobody is reading that, the line is dropped, since waiting would
/// stop the event loop.
void log_line(std::string_view line);

/// What the log says of one request. It holds nothing that the client wrote.
class RequestRecord {
 public:
  void start() { start_ = Clock::now(); }
  void note(const Outcome& outcome);
  /// `code` is that of an `HttpError`.
  void note_failure(std::string_view code);

  [[nodiscard]] std::string line(const RequestHead& head, int status) const;

 private:
  Clock::time_point start_ = Clock::now();
  std::string details_;
};

}  // namespace cria::server
