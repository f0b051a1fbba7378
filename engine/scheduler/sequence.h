#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cria/info.h"
#include "engine/backend/step.h"
#include "engine/cache/page_table.h"
#include "engine/decoding/constraint.h"
#include "engine/decoding/speculation.h"
#include "engine/output/channel.h"
#include "engine/scheduler/sequence_state.h"
#include "engine/scheduler/slots.h"

namespace cria {

/// What all the sequences of one scheduler share.
struct SequenceResources {
  JobContext context;
  PagePool pool;
  Slots slots;
  std::unique_ptr<Speculation> speculation;  ///< Null if the engine makes no drafts.
  Statistics totals;
  Delta delta;  ///< Reused, so that a token allocates nothing.
};

/// What a sequence asks of the step being planned.
struct Demand {
  int end;                  ///< The position up to which the step could take it.
  int tokens_per_position;  ///< More than 1 for beams.
  int reserve;              ///< The tokens, and the rows, that older sequences must leave it.
};

/// What the scheduler has to do after a sequence has read a row.
enum class Outcome {
  nothing,
  requeue,  ///< The sequence has preempted itself.
  failed,   ///< The request has failed, so its other sequences have to end.
};

/// The unit that the scheduler admits, runs and preempts. This class holds what every decoding
/// strategy has: a phase, a slot, pages and a prompt. A subclass adds how tokens are chosen.
class Sequence {
 public:
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;
  virtual ~Sequence() = default;

  [[nodiscard]] const Job& job() const { return job_; }
  [[nodiscard]] Channel& channel() const { return *channel_; }
  [[nodiscard]] int choice() const { return choice_; }
  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] bool finished() const { return phase_ == Phase::finished; }
  [[nodiscard]] int prompt_length() const { return static_cast<int>(job_.prompt.size()); }
  [[nodiscard]] const CachedTokens& cached() const { return cached_; }
  [[nodiscard]] const UnscoredPositions& unscored() const { return unscored_; }

  /// Changes whenever its rows in flight stop counting. A row belongs to the epoch of its planning.
  [[nodiscard]] int epoch() const { return epoch_; }

  // For the scheduler's order.
  int64_t rank;          ///< Lower goes first. It is the job's priority, unless that is overruled.
  uint64_t arrival = 0;  ///< Counts requests.

  // Changes of phase.

  /// Takes a slot, and what `sibling` or else the prefix cache has computed already. False if the
  /// rest would not leave `reserved_pages` free, since the sequence would then soon be preempted.
  bool start(const Sequence* sibling, int reserved_pages, Step& step);
  void preempt();
  /// Ends its choices without a further token.
  void finish(FinishReason reason);
  void fail(const Error& error);

  // Planning a step.

  /// A draft has been checked by now, and a row that could be taken back has been, so none of its
  /// cached tokens will be dropped.
  void begin_step() {
    cached_.before_step = cached_.after_step;
    slide_windows();
  }
  /// How many of its tokens can go through the model by now.
  [[nodiscard]] virtual int inputs() const = 0;
  [[nodiscard]] virtual Demand demand() const { return {inputs(), 1, 1}; }
  /// The free pages that it takes to cache this many tokens.
  [[nodiscard]] virtual int missing_pages(int tokens) const { return pages_.missing(tokens); }
  [[nodiscard]] virtual int longest_draft() const { return 0; }
  /// Empty if it cannot have a draft in this step.
  virtual std::optional<DraftCandidate> draft_candidate() { return std::nullopt; }
  /// Adds its tokens up to position `end`, and their rows. The missing pages must be free.
  virtual void append(int end, Step& step) = 0;

  // Masks, if its job has them.

  /// Replaces `constraints` with its own, in the order of its rows.
  virtual void list_constraints(std::vector<Constraint*>& constraints) { constraints.clear(); }
  /// Its draft, each token of which has a further row.
  [[nodiscard]] virtual std::span<const Token> guesses() const { return {}; }
  /// Whether its constraints have yet to hear of a token that is being chosen.
  [[nodiscard]] virtual bool awaits_token() const { return false; }
  /// Its rows that choose tokens in the one step in flight will not be read. It plans them again.
  virtual void take_back_choosing() { --cached_.after_step; }

  /// Takes the result of row `index`, which it planned as `row` in the present epoch.
  Outcome read(const SampleRow& row, const StepResult& result, int index) {
    return row.length < prompt_length() ? read_prompt_score(row, result, index)
                                        : read_output(row, result, index);
  }

  /// Asks the processor for what planning and reading will touch outside this object.
  void prefetch_members() const;

 protected:
  /// `choice` is its index among the request's. The first scores the prompt for all.
  Sequence(std::shared_ptr<Channel> channel, grammar::CompiledPtr compiled, int choice,
           SequenceResources& resources);

  /// For a row whose token comes after the prompt.
  virtual Outcome read_output(const SampleRow& row, const StepResult& result, int index) = 0;
  virtual void write_end(FinishReason reason) = 0;
  /// For the statistics and the result, when it first starts with this many tokens cached.
  virtual void count_prompt(int reused);
  /// Gives up what it holds only while running. An override calls this one.
  virtual void release();
  virtual void slide_windows() { pages_.slide(cached_.before_step, prompt_length()); }
  virtual void remove_from_prefix_cache() { pages_.remove_from_prefix_cache(); }

  static std::span<const Sampled> top_logprobs_from(const StepResult& result, int row) {
    return std::span(result.top_logprobs).subspan(row * kMaxTopLogprobs);
  }

  /// The prompt's and the output's tokens, as one.
  [[nodiscard]] int known() const { return prompt_length() + static_cast<int>(output_.size()); }
  [[nodiscard]] Token known_at(int position) const {
    return position < prompt_length() ? job_.prompt[position] : output_[position - prompt_length()];
  }

  /// Opens a span of `pages_` that runs up to position `end`, and returns where its page table
  /// starts. Adds only the span's tokens before the prompt's last, after which nothing is sampled.
  int open_span(int end, Step& step);
  /// Adds the token at `position`, and a row that scores the next if that is still wanted.
  void add_known_token(int position, Step& step);
  /// Adds the job's biases, and returns where they start.
  int add_biases(Step& step) const;
  /// Adds the row that chooses the token at `position`.
  SampleRow& add_sampling_row(int position, int first_page, int first_bias, Step& step) const;

  /// For a row that gave `code` in place of a token. `drafted` is whether its step had a draft.
  Outcome recover(const SampleRow& row, Token code, bool drafted = false);
  virtual Outcome fail_at(int position, Token code);
  void drop_rows_in_flight() { ++epoch_; }
  void retire();

  SequenceResources& resources_;
  const std::shared_ptr<Channel> channel_;
  const Job& job_;
  const grammar::CompiledPtr compiled_;
  const int choice_;
  int slot_ = kNone;
  PageTable pages_;
  std::vector<Token> output_;  // the tokens after the prompt in `pages_`, as far as they are read
  CachedTokens cached_;
  UnscoredPositions unscored_;
  PageSource page_source_ = PageSource::own;

 private:
  [[nodiscard]] PageTable::Text text() const;
  Outcome read_prompt_score(const SampleRow& row, const StepResult& result, int index);

  Phase phase_ = Phase::waiting;
  int epoch_ = 0;
};

using SequencePtr = std::shared_ptr<Sequence>;

}  // namespace cria
