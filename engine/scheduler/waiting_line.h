#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>

#include "engine/scheduler/sequence.h"

namespace cria {

/// What waits to run, by rank. Within a rank the preempted go first, and then the rest in order of
/// arrival. A request's sequences are made one at a time, as their turn comes, since each can take
/// as much memory as the whole request.
class WaitingLine {
 public:
  explicit WaitingLine(SequenceResources& resources) : resources_(resources) {}

  /// In sequences, made or not.
  [[nodiscard]] int64_t size() const { return std::ssize(made_) + unmade_; }
  /// Those of the first and the last in line. If it is empty, the highest and the lowest there are.
  [[nodiscard]] int64_t first_rank() const;
  [[nodiscard]] int64_t last_rank() const;

  void add(const std::shared_ptr<Channel>& channel, grammar::CompiledPtr compiled);
  /// Puts it before the others of its rank.
  void put_back(SequencePtr sequence);

  /// It may have finished. The line must not be empty.
  const SequencePtr& front();
  void pop_front() { made_.pop_front(); }
  /// Takes out the sequence that arrived first among those ranked after `rank`. There must be one.
  SequencePtr take_oldest_after(int64_t rank);

  /// Ends the choices of the requests that pass `test`, unless those have failed.
  void cancel_if(const std::function<bool(Channel&)>& test);

 private:
  /// A request with sequences that have not been made yet.
  struct Queued {
    std::shared_ptr<Channel> channel;
    grammar::CompiledPtr compiled;
    uint64_t arrival = 0;
    int next = 0;  ///< The choice of the next sequence.
  };
  using Queue = std::multimap<int, Queued>;  // by priority

  SequencePtr make_next(Queue::iterator request);

  SequenceResources& resources_;
  std::deque<SequencePtr> made_;
  Queue queued_;
  int64_t unmade_ = 0;
  uint64_t arrivals_ = 0;
};

/// Before the others of its rank, in a list that is sorted by rank.
template <class List>
void insert_by_rank(SequencePtr sequence, List& list) {
  const auto place = std::ranges::lower_bound(list, sequence->rank, {}, &Sequence::rank);
  list.insert(place, std::move(sequence));
}

/// Whether the sequence is finished afterwards.
bool cancel_sequence_if(const std::function<bool(Channel&)>& test, Sequence& sequence);

}  // namespace cria
