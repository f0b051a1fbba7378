#include "engine/scheduler/waiting_line.h"

#include <utility>

#include "engine/scheduler/beam_sequence.h"
#include "engine/scheduler/pooled_sequence.h"
#include "engine/scheduler/sampled_sequence.h"
#include "engine/scheduler/scored_sequence.h"
#include "engine/scheduler/warming_sequence.h"

namespace cria {
namespace {

/// Chooses the job's decoding strategy.
SequencePtr make_sequence(const std::shared_ptr<Channel>& channel,
                          const grammar::CompiledPtr& compiled, int choice,
                          SequenceResources& resources) {
  const Job& job = channel->job();
  if (job.warms) return make_warming_sequence(channel, resources);
  if (job.beams) return make_beam_sequence(channel, compiled, resources);
  if (job.pooling) return make_pooled_sequence(channel, choice, resources);
  if (!job.continuations.empty()) return make_scored_sequence(channel, choice, resources);
  return std::make_shared<SampledSequence>(channel, compiled, choice, resources);
}

}  // namespace

int64_t WaitingLine::first_rank() const {
  return std::min(made_.empty() ? INT64_MAX : made_.front()->rank,
                  queued_.empty() ? INT64_MAX : queued_.begin()->first);
}

int64_t WaitingLine::last_rank() const {
  return std::max(made_.empty() ? INT64_MIN : made_.back()->rank,
                  queued_.empty() ? INT64_MIN : queued_.rbegin()->first);
}

void WaitingLine::add(const std::shared_ptr<Channel>& channel, grammar::CompiledPtr compiled) {
  queued_.emplace(channel->job().priority, Queued{channel, std::move(compiled), arrivals_++});
  unmade_ += channel->job().sequences();
}

void WaitingLine::put_back(SequencePtr sequence) { insert_by_rank(std::move(sequence), made_); }

const SequencePtr& WaitingLine::front() {
  if (made_.empty() || first_rank() < made_.front()->rank)
    made_.push_front(make_next(queued_.begin()));
  return made_.front();
}

SequencePtr WaitingLine::make_next(Queue::iterator request) {
  auto& [channel, compiled, arrival, next] = request->second;
  const Job& job = channel->job();
  SequencePtr sequence = make_sequence(channel, compiled, next, resources_);
  sequence->arrival = arrival;
  if (job.only_echoes() && sequence->unscored().empty()) sequence->finish(FinishReason::length);
  --unmade_;
  if (++next == job.sequences()) queued_.erase(request);
  return sequence;
}

SequencePtr WaitingLine::take_oldest_after(int64_t rank) {
  const auto made =
      std::ranges::min_element(std::ranges::upper_bound(made_, rank, {}, &Sequence::rank),
                               made_.end(), {}, &Sequence::arrival);
  const auto queued = std::ranges::min_element(
      std::ranges::find_if(queued_, [&](const auto& entry) { return entry.first > rank; }),
      queued_.end(), {}, [](const auto& entry) { return entry.second.arrival; });
  if (made == made_.end() || (queued != queued_.end() && queued->second.arrival < (*made)->arrival))
    return make_next(queued);
  SequencePtr sequence = std::move(*made);
  made_.erase(made);
  return sequence;
}

void WaitingLine::cancel_if(const std::function<bool(Channel&)>& test) {
  std::erase_if(made_,
                [&](const SequencePtr& sequence) { return cancel_sequence_if(test, *sequence); });
  std::erase_if(queued_, [&](const auto& entry) {
    const Queued& queued = entry.second;
    if (!test(*queued.channel)) return false;
    queued.channel->end_choices(queued.next, FinishReason::cancelled);
    unmade_ -= queued.channel->job().sequences() - queued.next;
    return true;
  });
}

bool cancel_sequence_if(const std::function<bool(Channel&)>& test, Sequence& sequence) {
  if (!sequence.finished() && test(sequence.channel())) sequence.finish(FinishReason::cancelled);
  return sequence.finished();
}

}  // namespace cria
