#pragma once

#include <functional>
#include <future>
#include <list>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "engine/grammar/store.h"
#include "engine/scheduler/scheduler.h"

namespace cria {

/// Where requests wait for their grammars on the way to the scheduler. Grammars compile on threads
/// of their own, so that neither callers nor running requests wait. One that proves slow starts
/// again in a second line, so that it holds up only its like. All calls come from the engine's
/// thread.
class GrammarQueue {
 public:
  /// `on_compiled` is called on a compiling thread, to ask for `advance`.
  GrammarQueue(grammar::Store& store, Scheduler& scheduler, std::function<void()> on_compiled,
               grammar::Patience slow_after = std::chrono::seconds(1));

  /// A request with nothing to compile goes straight to the scheduler.
  void add(const std::shared_ptr<Channel>& channel);

  /// Passes on the requests whose grammars are ready, and starts compiling what has room.
  void advance();

  /// Ends the requests that were cancelled, and stops compiling what no other needs.
  void drop_abandoned();

  /// Hands over every request as it is, for the scheduler to end, and stops compiling.
  void flush();

  [[nodiscard]] int64_t waiting_sequences() const { return sequences_; }

 private:
  /// The requests that wait for one grammar.
  struct Group {
    grammar::SourcePtr source;
    std::vector<std::shared_ptr<Channel>> channels;
    std::future<grammar::CompiledPtr> compiled;  ///< Valid once it has started.
    std::optional<Thread> thread;
  };

  using Groups = std::list<Group>;  // those that have started come first

  void advance(Groups& groups, int threads, grammar::Patience patience);
  void start(Group& group, grammar::Patience patience);
  bool pass_on(Group& group);
  template <class Test>
  void let_go(Groups& groups, const Test& test);

  grammar::Store& store_;
  Scheduler& scheduler_;
  const std::function<void()> on_compiled_;
  const grammar::Patience slow_after_;
  Groups fresh_;
  Groups slow_;
  std::unordered_map<const grammar::Source*, Group*> joinable_;  // the groups that have requests
  int64_t sequences_ = 0;
};

}  // namespace cria
