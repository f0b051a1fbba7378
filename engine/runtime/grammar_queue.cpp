#include "engine/runtime/grammar_queue.h"

#include <utility>

#include "engine/base/errors.h"
#include "engine/base/worker.h"

namespace cria {

GrammarQueue::GrammarQueue(grammar::Store& store, Scheduler& scheduler,
                           std::function<void()> on_compiled, grammar::Patience slow_after)
    : store_(store),
      scheduler_(scheduler),
      on_compiled_(std::move(on_compiled)),
      slow_after_(slow_after) {}

void GrammarQueue::add(const std::shared_ptr<Channel>& channel) {
  const Job& job = channel->job();
  if (!job.grammar || job.max_tokens == 0 || channel->abandoned()) return scheduler_.add(channel);
  Group*& group = joinable_[job.grammar.get()];
  if (group == nullptr) {
    if (grammar::CompiledPtr compiled = store_.find(*job.grammar)) {
      joinable_.erase(job.grammar.get());
      return scheduler_.add(channel, std::move(compiled));
    }
    group = &fresh_.emplace_back(job.grammar);
  }
  group->channels.push_back(channel);
  sequences_ += job.sequences();
}

void GrammarQueue::advance() {
  advance(fresh_, /*threads=*/2, slow_after_);
  advance(slow_, /*threads=*/1, grammar::Patience::max());
}

void GrammarQueue::advance(Groups& groups, int threads, grammar::Patience patience) {
  for (auto next = groups.begin(); next != groups.end() && threads > 0;) {
    const auto group = next++;
    if (!group->compiled.valid()) {
      if (!store_.has_room()) return;
      start(*group, patience);
    }
    if (!is_ready(group->compiled)) {
      --threads;
    } else if (pass_on(*group)) {
      groups.erase(group);
    } else {
      slow_.splice(slow_.end(), groups, group);
    }
  }
}

void GrammarQueue::start(Group& group, grammar::Patience patience) {
  std::packaged_task<grammar::CompiledPtr(std::stop_token)> task(
      [this, &group, patience](const std::stop_token& stop) {
        return store_.compile(group.source, stop, patience);
      });
  group.compiled = task.get_future();
  try {
    group.thread.emplace([this, task = std::move(task)](std::stop_token stop) mutable {
      task(std::move(stop));
      on_compiled_();
    });
  } catch (const std::system_error&) {  // With no thread to be had, only these requests fail.
    std::promise<grammar::CompiledPtr> failure;
    failure.set_exception(std::current_exception());
    group.compiled = failure.get_future();
  }
}

/// False if the grammar needs more time, and the group is as it was before it started.
bool GrammarQueue::pass_on(Group& group) {
  group.thread.reset();
  if (group.channels.empty()) return true;
  grammar::CompiledPtr compiled;
  try {
    compiled = group.compiled.get();
  } catch (const grammar::OutOfTime&) {
    return false;
  } catch (const std::exception&) {
    for (const std::shared_ptr<Channel>& channel : group.channels) channel->fail(current_error());
  }
  for (const std::shared_ptr<Channel>& channel : group.channels) {
    sequences_ -= channel->job().sequences();
    scheduler_.add(channel, compiled);
  }
  joinable_.erase(group.source.get());
  return true;
}

/// Gives the scheduler the requests that pass `test`, with no grammar.
template <class Test>
void GrammarQueue::let_go(Groups& groups, const Test& test) {
  for (Group& group : groups) {
    const size_t gone = std::erase_if(group.channels, [&](const std::shared_ptr<Channel>& channel) {
      if (!std::invoke(test, *channel)) return false;
      sequences_ -= channel->job().sequences();
      scheduler_.add(channel);
      return true;
    });
    if (gone == 0 || !group.channels.empty()) continue;
    joinable_.erase(group.source.get());
    if (group.thread) group.thread->request_stop();
  }
  // One that has started stays until its thread is done, so that the engine never waits for it.
  groups.remove_if(
      [](const Group& group) { return group.channels.empty() && !group.compiled.valid(); });
}

void GrammarQueue::drop_abandoned() {
  for (Groups* groups : {&fresh_, &slow_}) let_go(*groups, &Channel::abandoned);
}

void GrammarQueue::flush() {
  for (Groups* groups : {&fresh_, &slow_}) let_go(*groups, [](const Channel&) { return true; });
}

}  // namespace cria
