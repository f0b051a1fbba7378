#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <queue>
#include <unordered_map>
#include <utility>
#include <vector>

namespace cria::tokenizer {

/// The merges that are possible in a word: lowest rank first, then leftmost.
///
/// One heap for a long word would grow with it, and so would the cost of each merge. So the word is
/// swept once for each rank that occurs, and merges of later ranks wait in plain lists. Only those
/// that become due during a sweep go on the heap, which they soon leave.
class MergeQueue {
 public:
  struct Entry {
    int32_t rank;
    int32_t at;  // the position of the left symbol
  };

  /// The queue must be empty. A short word uses only the heap.
  void start_word(size_t symbols) {
    constexpr size_t kFewestToSweep = 2048;
    sweep_rank_ = symbols < kFewestToSweep ? std::numeric_limits<int32_t>::max() : -1;
  }

  void push(Entry entry) {
    if (entry.rank <= sweep_rank_) return due_.push(key_of(entry));
    std::vector<int32_t>& list = waiting_[entry.rank];
    if (list.empty()) waiting_ranks_.push(entry.rank);
    list.push_back(entry.at);
  }

  /// Returns false if the queue is empty.
  bool pop(Entry& entry) {
    if (swept_ == sweep_.size() && due_.empty() && !start_sweep()) return false;
    if (swept_ < sweep_.size()) {
      entry = {sweep_rank_, sweep_[swept_]};
      if (due_.empty() || key_of(entry) < due_.top()) {
        ++swept_;
        return true;
      }
    }
    entry = {static_cast<int32_t>(due_.top() >> 32), static_cast<int32_t>(due_.top())};
    due_.pop();
    return true;
  }

 private:
  template <typename T>
  using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

  static uint64_t key_of(Entry entry) {
    return (static_cast<uint64_t>(entry.rank) << 32) | static_cast<uint32_t>(entry.at);
  }

  bool start_sweep() {
    if (waiting_ranks_.empty()) return false;
    sweep_rank_ = waiting_ranks_.top();
    waiting_ranks_.pop();
    sweep_ = std::move(waiting_.extract(sweep_rank_).mapped());
    swept_ = 0;
    // A list is in order already unless several sweeps added to it.
    if (!std::ranges::is_sorted(sweep_)) std::ranges::sort(sweep_);
    return true;
  }

  int32_t sweep_rank_ = -1;
  std::vector<int32_t> sweep_;  // positions, ascending
  size_t swept_ = 0;
  MinHeap<uint64_t> due_;                                      // ranks up to the sweep's
  std::unordered_map<int32_t, std::vector<int32_t>> waiting_;  // positions, by later rank
  MinHeap<int32_t> waiting_ranks_;
};

}  // namespace cria::tokenizer
