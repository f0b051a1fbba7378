#pragma once

#include <cstddef>
#include <mutex>

namespace cria::server {

/// Bounds what all requests hold together: their bodies, their output so far, and replies that
/// clients have yet to take.
class MemoryBudget {
 public:
  explicit MemoryBudget(size_t limit) : limit_(limit) {}

 private:
  friend class Allowance;

  const size_t limit_;
  std::mutex mutex_;
  size_t used_ = 0;
};

/// One request's part of the budget. One thread uses it at a time. A small part is never refused,
/// since the number of connections bounds the sum of those.
class Allowance {
 public:
  explicit Allowance(MemoryBudget& budget) : budget_(budget) {}
  Allowance(const Allowance&) = delete;
  Allowance& operator=(const Allowance&) = delete;
  ~Allowance() { release(); }

  // Each of these two sets the size, or throws `HttpError` and leaves it as it was.

  /// Before a request runs, it can have only the first half of the budget. So a flood of bodies
  /// cannot fail a request that is running.
  void hold_for_input(size_t bytes) { resize(bytes, budget_.limit_ / 2); }
  void hold_for_output(size_t bytes) { resize(bytes, budget_.limit_); }

  void release() noexcept;
  [[nodiscard]] size_t size() const { return size_; }

 private:
  void resize(size_t bytes, size_t ceiling);

  MemoryBudget& budget_;
  size_t size_ = 0;
};

}  // namespace cria::server
