#pragma once

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "engine/channel.h"
#include "engine/decoding/choice_writer.h"
#include "engine/decoding/job.h"
#include "engine/scheduler/page_table.h"

namespace cria {

/// One choice of one request, as the scheduler sees it.
struct Sequence {
  static constexpr int kNoSlot = -1;

  Sequence(std::shared_ptr<Channel> owner, int index, const JobContext& context, PagePool& pool)
      : channel(std::move(owner)),
        job(channel->job()),
        choice(index),
        writer(job, index, context),
        pages(pool),
        next_scored(job.echo && index == 0 ? 0 : prompt_length() - 1) {}

  [[nodiscard]] int prompt_length() const { return static_cast<int>(job.prompt.size()); }
  [[nodiscard]] int generated() const { return static_cast<int>(output.size()) + unread; }

  /// How many tokens can go through the model by now. The very last never has to.
  [[nodiscard]] int inputs() const {
    return prompt_length() + generated() - (generated() == job.max_tokens ? 1 : 0);
  }

  [[nodiscard]] int32_t input_at(int position) const {
    if (position < prompt_length()) return job.prompt[position];
    const size_t index = position - prompt_length();
    return index < output.size() ? output[index] : token_in_slot(slot);
  }

  [[nodiscard]] auto token_reader() const {
    return [this](int position) { return input_at(position); };
  }

  /// Offers the pages whose tokens the host knows. They may not be computed yet, but will be before
  /// any sequence that is scheduled later reads them, even in the same step.
  void list_pages() {
    pages.list(std::min(cached, prompt_length() + static_cast<int>(output.size())), token_reader());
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

  PageTable pages;
  int slot = kNoSlot;
  int cached = 0;              ///< Tokens in the cache, counting those of steps in flight.
  int cached_before_step = 0;  ///< Not counting the step being planned.
  int unread = 0;              ///< Tokens chosen by steps in flight.
  int next_scored;             ///< Survives preemption, so that no position is scored twice.
  int stale = 0;  ///< Tokens in flight that came from a spoilt cache, and are to be dropped.
  bool started = false;
  bool borrows = false;  ///< Whether it holds pages that another sequence computed.
  bool may_borrow = true;
  bool finished = false;
};

}  // namespace cria
