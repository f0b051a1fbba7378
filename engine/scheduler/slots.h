#pragma once

#include <numeric>
#include <vector>

namespace cria {

/// The places in the batch. A slot's number is where the device keeps the token last chosen in it.
class Slots {
 public:
  explicit Slots(int count) : count_(count), free_(count), numbers_(count) {
    std::iota(numbers_.rbegin(), numbers_.rend(), 0);
  }

  [[nodiscard]] int free() const { return free_; }
  [[nodiscard]] int used() const { return count_ - free_; }

  /// Takes `width` free slots for one sequence, which gets one number however wide it is.
  int take(int width) {
    free_ -= width;
    const int number = numbers_.back();
    numbers_.pop_back();
    return number;
  }

  void release(int number, int width) {
    free_ += width;
    numbers_.push_back(number);
  }

 private:
  int count_;
  int free_;
  std::vector<int> numbers_;  // those not in use
};

}  // namespace cria
