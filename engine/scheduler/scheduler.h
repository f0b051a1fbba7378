#pragma once

#include <deque>
#include <memory>
#include <vector>

#include "cria/error.h"
#include "cria/info.h"
#include "engine/backend/backend.h"
#include "engine/scheduler/batch.h"

namespace cria {

/// Continuous batching, first come first served. Every step gives each running sequence at least a
/// token, and what is left of the step's tokens to prompts. When pages run out, the youngest
/// sequence is preempted; the oldest always fits, so every request ends.
///
/// If a step overlaps, the next may be scheduled before its result is known, but not two more.
class Scheduler {
 public:
  Scheduler(const Capacity& capacity, const JobContext& context, bool prefix_cache,
            std::unique_ptr<Speculation> speculation = nullptr);

  void add(const std::shared_ptr<Channel>& channel);

  /// Plans the next step; false if there is nothing to run until a result or a request comes.
  bool schedule(Batch& batch);

  /// Fills in a step's masks. They depend on the tokens before, so every earlier step must have
  /// had its update. A request whose grammar throws is failed.
  void write_masks(Batch& batch);

  /// Hands a step's tokens to their requests.
  void update(Batch& batch, const StepResult& result);

  /// Ends the sequences of requests that were cancelled or have failed.
  void drop_abandoned();

  void cancel_all();
  void fail_all(const Error& error);

  /// Fills in the fields that the scheduler knows.
  void report(Statistics& statistics) const;

 private:
  void enqueue(SequencePtr sequence);
  void enqueue_compiled();
  Speculation::Drafts make_drafts();
  [[nodiscard]] int end_that_fits(const Sequence& sequence, const Demand& demand, const Step& step,
                                  int reserved) const;
  bool make_room(size_t index, int end);
  void admit(Batch& batch);
  [[nodiscard]] const Sequence* sibling_to_fork(const Sequence& sequence) const;
  template <class Visit>
  void for_each_unfinished(const Visit& visit);

  Capacity capacity_;
  SequenceResources resources_;
  std::vector<SequencePtr> running_;   // oldest first
  std::deque<SequencePtr> waiting_;    // the preempted first
  std::deque<SequencePtr> compiling_;  // in the order in which their grammars will be ready
};

}  // namespace cria
