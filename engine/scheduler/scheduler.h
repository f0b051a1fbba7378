#pragma once

#include <memory>
#include <vector>

#include "cria/error.h"
#include "cria/info.h"
#include "engine/backend/backend.h"
#include "engine/scheduler/batch.h"
#include "engine/scheduler/mask_writer.h"
#include "engine/scheduler/waiting_line.h"

namespace cria {

/// Continuous batching, by priority and then first come first served. Every step gives each running
/// sequence at least a token, and what is left of the step's tokens to prompts, in that order. When
/// slots or pages run out, the last in that order is preempted; the first always fits.
///
/// So that every request ends, the oldest that more urgent ones keep waiting gets a *turn* now and
/// then, in which it ranks before them all.
///
/// If a step overlaps, the next may be scheduled before its result is known, but not two more.
class Scheduler {
 public:
  explicit Scheduler(const JobContext& context, std::unique_ptr<Speculation> speculation = nullptr,
                     MaskWriter::Settings masks = {});

  /// `compiled` is the job's grammar. Only a request that will generate nothing may lack it.
  void add(const std::shared_ptr<Channel>& channel, grammar::CompiledPtr compiled = nullptr);

  /// Plans the next step; false if there is nothing to run until a result, a request or a slow mask
  /// comes.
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
  [[nodiscard]] const Capacity& capacity() const { return resources_.context.capacity; }
  void tend_turn();
  Speculation::Drafts make_drafts();
  [[nodiscard]] int end_that_fits(const Sequence& sequence, const Demand& demand, const Step& step,
                                  int reserved) const;
  bool make_room(size_t index, int end);
  void preempt_last(int64_t cause);
  size_t admit(size_t index, int& reserved, Batch& batch);
  [[nodiscard]] const Sequence* sibling_to_fork(const Sequence& sequence, size_t index) const;
  void cancel_if(const std::function<bool(Channel&)>& test);

  SequenceResources resources_;
  std::vector<SequencePtr> running_;  // by rank, and then the oldest first
  WaitingLine waiting_{resources_};
  std::vector<const Sequence*> just_preempted_;  // in the step being planned
  SequencePtr has_turn_;
  int turn_steps_ = 0;               // of its turn, or else since the last turn
  int64_t set_back_by_ = INT64_MAX;  // the best rank for which the last step undid part of a prompt
  MaskWriter masks_;
};

}  // namespace cria
