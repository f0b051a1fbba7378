#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <vector>

#include "cria/error.h"
#include "cria/info.h"
#include "engine/backend/backend.h"
#include "engine/scheduler/batch.h"
#include "engine/scheduler/speculation.h"

namespace cria {

/// Continuous batching, first come first served. Every step gives each running sequence a token at
/// least, and what is left of the step's budget to prompts. When pages run out, the youngest
/// sequence gives up its own and recomputes them later; the oldest always fits, so all progress.
///
/// A step may be scheduled before the result of one that overlaps is known, but not two ahead.
class Scheduler {
 public:
  Scheduler(const Capacity& capacity, const JobContext& context, bool prefix_cache,
            std::unique_ptr<Speculation> speculation = nullptr);

  void add(const std::shared_ptr<Channel>& channel);

  /// Plans the next step; false if there is nothing to run until a result or a request comes.
  bool schedule(Batch& batch);

  /// For a step with masks, once every earlier step has had its update.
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
  // scheduler.cpp: which sequences run.
  void enqueue(SequencePtr sequence);
  void take_compiled();
  bool draft(int& claimed);
  [[nodiscard]] int positions_that_fit(const Sequence& sequence, const Step& step, int kept) const;
  bool make_room(size_t index, int positions);
  void admit(Batch& batch);
  bool start(Sequence& sequence, int reserved_pages, Step& step);
  [[nodiscard]] const Sequence* sibling_to_fork(const Sequence& sequence) const;

  // outcomes.cpp: what results, failures and cancellations do to them.
  bool accept_row(const Batch& batch, size_t index, const StepResult& result);
  void accept_token(Sequence& sequence, const Sampled& sampled, std::span<const Sampled> top);
  bool accept_candidates(Sequence& sequence, std::span<const BeamCandidate> candidates,
                         std::span<const Sampled> top);
  void check_draft(Sequence& sequence, Token token, bool ends);
  void recompute_alone(const SequencePtr& sequence);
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
  int free_width_;  // of the batch; a search takes one slot, but a place for every beam
  std::unique_ptr<Speculation> speculation_;
  std::vector<SequencePtr> running_;  // oldest first
  std::deque<SequencePtr> waiting_;
  std::deque<SequencePtr> compiling_;  // in the order in which their grammars will be ready
  Delta delta_;                        // reused, so that a token allocates nothing
  Statistics totals_;
};

}  // namespace cria
