#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "cria/error.h"
#include "cria/info.h"
#include "engine/backend/backend.h"
#include "engine/scheduler/sequence.h"

namespace cria {

/// A step, and whose each of its rows is.
struct Batch {
  Step step;
  std::vector<std::shared_ptr<Sequence>> owners;
};

/// Continuous batching, first come first served. Every step gives each running sequence a token at
/// least, and what is left of the step's budget to prompts. When pages run out, the youngest
/// sequence gives up its own and recomputes them later; the oldest always fits, so all progress.
///
/// A step may be scheduled before the previous one's result is known, but not two ahead.
class Scheduler {
 public:
  Scheduler(const Capacity& capacity, const JobContext& context, bool prefix_cache);

  void add(const std::shared_ptr<Channel>& channel);

  /// Plans the next step; false if there is nothing to run until a result or a request comes.
  bool schedule(Batch& batch);

  /// Hands a step's tokens to their requests.
  void update(Batch& batch, const StepResult& result);

  /// Ends the sequences of requests that were cancelled or have failed.
  void drop_abandoned();

  void cancel_all();
  void fail_all(const Error& error);

  /// Fills in the fields that the scheduler knows.
  void report(Statistics& statistics) const;

 private:
  using SequencePtr = std::shared_ptr<Sequence>;

  [[nodiscard]] int tokens_that_fit(const Sequence& sequence, const Step& step, int kept) const;
  bool make_room(size_t index, int tokens);
  void admit(Batch& batch);
  bool start(Sequence& sequence, int reserved_pages, Step& step);
  [[nodiscard]] const Sequence* sibling_to_fork(const Sequence& sequence) const;
  void append(const SequencePtr& owner, int tokens, Batch& batch) const;

  void recompute_alone(const SequencePtr& sequence);
  void accept(const SequencePtr& owner, const SampleRow& row, const Sampled& sampled,
              std::span<const Sampled> top);
  void release(Sequence& sequence);
  void retire(Sequence& sequence);
  void finish(Sequence& sequence, FinishReason reason);
  template <class Visit>
  void for_each_sequence(Visit visit);

  Capacity capacity_;
  JobContext context_;
  bool prefix_cache_;
  PagePool pool_;
  std::vector<int> free_slots_;
  std::vector<SequencePtr> running_;  // oldest first
  std::deque<SequencePtr> waiting_;
  Delta delta_;  // reused, so that a token allocates nothing
  Statistics totals_;
};

}  // namespace cria
