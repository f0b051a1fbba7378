#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/cache/page_table.h"
#include "engine/decoding/beam_search.h"
#include "engine/decoding/constraint.h"
#include "engine/decoding/draft_lengths.h"
#include "engine/output/channel.h"
#include "engine/output/choice_writer.h"
#include "engine/request/job.h"
#include "engine/scheduler/beam_pages.h"

namespace cria {

/// One choice of one request, or one whole beam search, as the scheduler sees it. A search runs
/// its prompt like any other sequence, and from there on all of its beams in step.
struct Sequence {
  struct Beams {
    BeamSearch search;
    BeamPages pages;
  };

  Sequence(std::shared_ptr<Channel> owner, int index, const JobContext& context, PagePool& pool)
      : channel(std::move(owner)),
        job(channel->job()),
        choice(index),
        writer(job, index, context),
        pages(pool),
        next_scored(job.echo && index == 0 ? 0 : prompt_length() - 1) {
    if (job.beams) beams = std::make_unique<Beams>(Beams{{job, context}});
  }

  [[nodiscard]] int prompt_length() const { return static_cast<int>(job.prompt.size()); }
  [[nodiscard]] int generated() const {
    return (beams ? beams->search.length() : static_cast<int>(output.size())) + unread;
  }

  /// How many tokens can go through the model by now. The very last never has to.
  [[nodiscard]] int inputs() const {
    return prompt_length() + generated() - (generated() == job.max_tokens ? 1 : 0) +
           static_cast<int>(draft.size());
  }

  [[nodiscard]] int32_t input_at(int position) const {
    if (position < prompt_length()) return job.prompt[position];
    const size_t index = position - prompt_length();
    if (index < output.size()) return output[index];
    return draft.empty() ? token_in_slot(slot) : draft[index - output.size()];
  }

  [[nodiscard]] bool has_branched() const { return beams && !beams->pages.empty(); }

  /// How many of a step's tokens each of its positions takes.
  [[nodiscard]] int lanes() const { return has_branched() ? beams->search.beam_count() : 1; }

  /// The tokens, and the rows, that a step has to keep for it.
  [[nodiscard]] int claim() const { return job.width() + static_cast<int>(draft.size()); }

  /// The free pages that it takes to cache this many tokens.
  [[nodiscard]] int shortfall(int tokens) const {
    if (has_branched()) return beams->pages.shortfall(cached, tokens);
    if (!beams || tokens <= prompt_length()) return pages.shortfall(tokens);
    const int own_pages = ceil_div(tokens, kPageTokens) - prompt_length() / kPageTokens;
    return pages.shortfall(tokens) + (beams->search.beam_count() - 1) * own_pages;
  }

  [[nodiscard]] auto token_reader() const {
    return [this](int position) { return input_at(position); };
  }

  /// Offers the pages whose tokens the host knows. They may not be computed yet, but will be before
  /// any sequence that is scheduled later reads them, even in the same step.
  void list_pages() {
    pages.list(std::min(cached, prompt_length() + static_cast<int>(output.size())), job.cache_salt,
               token_reader());
  }

  [[nodiscard]] bool is_scoring() const { return scores(next_scored); }

  /// Whether the logits after this position are still owed to `echo`.
  [[nodiscard]] bool scores(int position) const {
    return position >= next_scored && position < prompt_length() - 1;
  }

  std::shared_ptr<Channel> channel;
  const Job& job;
  int choice;
  ChoiceWriter writer;
  std::vector<Token> output;
  std::unique_ptr<Beams> beams;
  std::unique_ptr<Constraint> constraint;  ///< Beams have their own.

  std::vector<Token> draft;  ///< From when a step is planned until its result is read.
  AcceptanceRate acceptance{/*memory=*/0.85};

  PageTable pages;
  int slot = kNone;
  int cached = 0;              ///< Tokens in the cache, counting those of steps in flight.
  int cached_before_step = 0;  ///< Not counting the step being planned.
  int unread = 0;              ///< Tokens chosen by steps in flight.
  int next_scored;             ///< Survives preemption, so that no position is scored twice.
  int stale = 0;  ///< Rows in flight to be dropped: they follow a spoilt cache or a wrong guess.
  bool started = false;
  bool borrows = false;   ///< Whether it holds pages that another sequence computed.
  bool isolated = false;  ///< After a NaN that may not be its own: no borrowing and no drafts.
  bool finished = false;
};

using SequencePtr = std::shared_ptr<Sequence>;

}  // namespace cria
