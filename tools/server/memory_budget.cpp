#include "tools/server/memory_budget.h"

#include <fmt/format.h>

#include <utility>

#include "engine/base/readable.h"
#include "tools/server/message.h"

namespace cria::server {

void Allowance::resize(size_t bytes, size_t ceiling) {
  constexpr size_t kSmallBytes = 64 << 10;
  const std::scoped_lock lock(budget_.mutex_);
  const size_t total = budget_.used_ - size_ + bytes;
  if (bytes > size_ && bytes > kSmallBytes && total > ceiling) {
    if (bytes > ceiling) {
      throw HttpError(413, "request_too_large",
                      fmt::format("the request needs over {} of memory, which is all that "
                                  "the server's --max-buffered gives it",
                                  readable_bytes(ceiling)));
    }
    throw HttpError(429, "memory_full",
                    "other requests hold the memory that the server's --max-buffered allows");
  }
  budget_.used_ = total;
  size_ = bytes;
}

void Allowance::release() noexcept {
  const std::scoped_lock lock(budget_.mutex_);
  budget_.used_ -= std::exchange(size_, 0);
}

}  // namespace cria::server
