#pragma once

#include <chrono>

namespace cria::bench {

using Clock = std::chrono::steady_clock;

inline double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

/// Time that starts to run out as it is made.
class Budget {
 public:
  explicit Budget(double seconds) : seconds_(seconds) {}

  [[nodiscard]] double left() const { return seconds_ - seconds_since(start_); }
  [[nodiscard]] bool spent() const { return left() <= 0; }
  /// For the first of this many equal tasks. What it leaves goes to the others.
  [[nodiscard]] Budget share(double tasks) const { return Budget(left() / tasks); }

 private:
  Clock::time_point start_ = Clock::now();
  double seconds_;
};

}  // namespace cria::bench
