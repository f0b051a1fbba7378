#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "cria/error.h"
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
  Scheduler(const Capacity& capacity, const JobContext& context);

  void add(const std::shared_ptr<Channel>& channel);

  /// Plans the next step; false if there is nothing to run until a result or a request comes.
  bool schedule(Batch& batch);

  /// Hands a step's tokens to their requests.
  void update(Batch& batch, const StepResult& result);

  /// Ends the sequences of requests that were cancelled or have failed.
  void drop_abandoned();

  void cancel_all();
  void fail_all(const Error& error);

  [[nodiscard]] int used_pages() const { return pool_.used_pages(); }
  [[nodiscard]] int64_t generated_tokens() const { return generated_tokens_; }
  [[nodiscard]] int64_t preemptions() const { return preemptions_; }

 private:
  using SequencePtr = std::shared_ptr<Sequence>;

  [[nodiscard]] int tokens_that_fit(const Sequence& sequence, const Step& step, int kept) const;
  bool make_room(size_t index, int tokens);
  bool admit_next(Batch& batch);
  [[nodiscard]] const Sequence* running_sibling(const Sequence& sequence) const;
  static void append(const SequencePtr& owner, int tokens, Batch& batch);

  void accept(Sequence& sequence, const SampleRow& row, const Sampled& sampled,
              std::span<const Sampled> top);
  void release(Sequence& sequence);
  void retire(Sequence& sequence);
  void finish(Sequence& sequence, FinishReason reason);
  template <class Visit>
  void for_each_sequence(Visit visit);

  Capacity capacity_;
  JobContext context_;
  PagePool pool_;
  std::vector<int> free_slots_;
  std::vector<SequencePtr> running_;  // oldest first
  std::deque<SequencePtr> waiting_;
  int64_t generated_tokens_ = 0;
  int64_t preemptions_ = 0;
};

}  // namespace cria
