#pragma once

#include <chrono>
#include <functional>
#include <future>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "engine/base/worker.h"
#include "engine/scheduler/batch.h"

namespace cria {

/// Writes the masks of each step's constrained rows, without letting slow grammars hold up the
/// batch. A sequence whose masks outlast the step's time is set aside: its row is taken back, and
/// it joins a later step once another thread has written them. It stays aside while they are slow.
class MaskWriter {
 public:
  struct Settings {
    /// Called on the other thread, to ask for `tend`.
    std::function<void()> on_written;
    std::chrono::microseconds step_time{20'000};
    /// What each sequence gets even when others have used up the step's time.
    std::chrono::microseconds sequence_time{300};
    /// A sequence that is aside comes back once its masks take less than this.
    std::chrono::microseconds slow_time{1000};
  };

  MaskWriter(int vocab_size, Settings settings);

  /// Masks depend on the tokens before, so every earlier step must have been read. Returns false
  /// if it has failed a request, whose grammar threw.
  bool write(Batch& batch);

  /// Collects the other thread's masks, and gives it more to write. Returns as `write` does.
  bool tend();

  /// Such a sequence takes no draft.
  [[nodiscard]] bool is_aside(const Sequence& sequence) const { return aside_.contains(&sequence); }
  /// Whether a row for it would only be taken back.
  [[nodiscard]] bool lacks_masks(const Sequence& sequence) const;

 private:
  struct Written {
    std::vector<uint32_t> masks;
    bool was_slow = false;
  };
  struct Aside {
    SequencePtr sequence;
    /// While this is valid, the sequence's constraints belong to the other thread.
    std::future<Written> coming;
    std::optional<Written> written;
  };

  bool fill(const SequencePtr& sequence, std::span<uint32_t> masks,
            ThreadClock::time_point step_end);
  void start_writing(Aside& aside);

  const size_t words_;  // in one mask
  const Settings settings_;
  std::vector<Constraint*> constraints_;  // reused, so that a token allocates nothing
  std::unordered_map<const Sequence*, Aside> aside_;
  // The requests that the other thread has a task of. One each, so that they take turns.
  std::unordered_set<const Channel*> being_written_;
  Worker worker_;  // last, so that it has stopped before the sequences go
};

}  // namespace cria
