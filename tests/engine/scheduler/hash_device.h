#pragma once

// A stand-in device whose next token is a hash of the sequence's pages. Any page that is lost,
// shared wrongly or read too early changes the output.

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <set>

#include "engine/backend/backend.h"
#include "tests/support/tiny_model.h"

namespace cria::testing {

inline uint32_t hash_of(std::span<const Token> tokens, int choice) {
  uint32_t hash = choice;
  for (const Token token : tokens) hash = (hash ^ (hash >> 13) ^ token) * 0x9E3779B1;
  return hash >> 8;
}

inline Token next_token(std::span<const Token> tokens, int choice) {
  const uint32_t hash = hash_of(tokens, choice);
  return hash % 23 == 0 ? TinyModel::kEos : static_cast<Token>('a' + hash % 26);
}

/// Adds a beam's continuations to `best`, which keeps the first `count`.
inline void offer_candidates(std::span<const Token> tokens, int beam, float sum, size_t count,
                             std::vector<BeamCandidate>& best) {
  for (const Token token : {Token{'a'}, Token{'b'}, Token{'c'}, TinyModel::kEos}) {
    const auto cost =
        static_cast<float>(hash_of(tokens, token) % (token == TinyModel::kEos ? 9000 : 1000));
    const float total = sum - cost / 256;
    best.insert(std::ranges::upper_bound(best, total, std::greater<>(), &BeamCandidate::sum),
                {beam, token, total});
  }
  best.resize(std::min(best.size(), count));
}

/// What a draft model that errs guesses. No right token is this one.
inline constexpr Token kWrongGuess = '?';

struct Faults {
  /// Overflows. As on a real device, the NaN reaches all of its sequence's tokens in that step,
  /// the earlier ones too, and every token that attends to those later.
  Token poison = kNone;
  /// Some rows after a guessed token allow nothing, as when a grammar is too slow to follow a
  /// draft.
  bool cuts_drafts = false;
};

class HashDevice final : public Backend {
 public:
  /// One that `errs` is a draft model: it gets a token wrong now and then.
  explicit HashDevice(const Capacity& capacity, bool errs = false)
      : capacity_(capacity),
        info_{.capacity = capacity},
        errs_(errs),
        cache_(capacity.pages * kPageTokens),
        slots_(capacity.sequences) {}

  [[nodiscard]] const BackendInfo& info() const override { return info_; }
  [[nodiscard]] DeviceCounts counts() const override { return {}; }
  void launch(const Step& step) override { result_ = run(step); }
  void sample_masked(const Step&) override {}
  void collect(StepResult& result) override { result = result_; }
  [[nodiscard]] RowInspection inspect(int) override { return {}; }
  void set_trial(const Trial&) override {}

  void set_faults(const Faults& faults) { faults_ = faults; }

  StepResult run(const Step& step) {
    EXPECT_LE(std::ssize(step.tokens), capacity_.step_tokens);
    EXPECT_LE(std::ssize(step.rows), capacity_.logit_rows);
    EXPECT_LE(std::ssize(step.sequences), capacity_.sequences);
    // The bound by which a GPU sizes its buffer.
    EXPECT_LE(std::ssize(step.pages),
              std::ssize(step.sequences) *
                  (capacity_.most_held(ceil_div(capacity_.context, kPageTokens)) +
                   2 * capacity_.groups()));
    for (const PageCopy& copy : step.copies) {
      EXPECT_EQ(std::ranges::count(step.copies, copy.to, &PageCopy::from), 0);
      std::copy_n(&cache_.at(copy.from * kPageTokens), kPageTokens,
                  &cache_.at(copy.to * kPageTokens));
    }
    return sample(step, forward(step));
  }

 private:
  /// What the cache holds for a token whose keys and values are NaN.
  static constexpr Token kSpoilt = -1;

  /// What a later cache group holds for the last of these tokens.
  static Token mark_of(std::span<const Token> tokens, int group) {
    return tokens.back() == kSpoilt ? kSpoilt : static_cast<Token>(hash_of(tokens, group));
  }

  [[nodiscard]] int index_in(const Step& step, const SequenceSpan& sequence, int group,
                             int position) const {
    const size_t table = (&sequence - step.sequences.data()) * capacity_.groups() + group;
    return step.pages.at(step.table_starts.at(table) + position / kPageTokens) * kPageTokens +
           position % kPageTokens;
  }

  /// Writes the step's tokens to the cache. Returns, for each, the tokens that it attends to.
  std::vector<std::vector<Token>> forward(const Step& step) {
    std::vector<std::vector<Token>> seen;
    std::set<int> written;
    for (const SequenceSpan& sequence : step.sequences) {
      const auto index_of = [&](int position) { return index_in(step, sequence, 0, position); };
      std::vector<Token> tokens;
      tokens.reserve(sequence.position + sequence.token_count);
      for (int i = 0; i < sequence.position; ++i) tokens.push_back(cache_.at(index_of(i)));
      for (int i = 0; i < sequence.token_count; ++i) {
        tokens.push_back(resolve_token(step.tokens[sequence.first_token + i], slots_.data()));
      }
      if (std::ranges::count(tokens, faults_.poison) + std::ranges::count(tokens, kSpoilt) > 0) {
        std::fill(tokens.begin() + sequence.position, tokens.end(), kSpoilt);
      }
      for (int i = sequence.position; i < std::ssize(tokens); ++i) {
        cache_.at(index_of(i)) = tokens[i];
        EXPECT_TRUE(written.insert(index_of(i)).second);
        seen.emplace_back(tokens.begin(), tokens.begin() + i + 1);
      }
      for (int group = 1; group < capacity_.groups(); ++group) {
        const int window = capacity_.windows[group];
        for (int i = oldest_key(sequence.position, window); i < std::ssize(tokens); ++i) {
          const int index = index_in(step, sequence, group, i);
          const Token mark = mark_of(std::span(tokens).first(i + 1), group);
          if (i >= sequence.position) {
            cache_.at(index) = mark;
            EXPECT_TRUE(written.insert(index).second);
          } else if (cache_.at(index) == kSpoilt || mark == kSpoilt) {
            for (auto& one : std::span(seen).last(sequence.token_count)) one.back() = kSpoilt;
          } else {
            EXPECT_EQ(cache_.at(index), mark) << "group " << group << ", position " << i;
          }
        }
      }
    }
    return seen;
  }

  StepResult sample(const Step& step, const std::vector<std::vector<Token>>& seen) {
    StepResult result{.top_logprobs = std::vector<Sampled>(step.rows.size() * kMaxTopLogprobs)};
    std::vector<BeamCandidate> best;
    size_t first_beam = 0;
    for (size_t index = 0; index < step.rows.size(); ++index) {
      const SampleRow& row = step.rows[index];
      const std::vector<Token>& tokens = seen.at(step.logit_tokens[index]);
      EXPECT_EQ(row.length, std::ssize(tokens));
      if (tokens.back() == kSpoilt) {
        result.sampled.push_back({kNotANumber});
      } else if (row.mode == SampleMode::beam) {
        if (row.beam_rows > 0) first_beam = index;
        if (row.beam_rows > 0) best.clear();
        const SampleRow& group = step.rows[first_beam];
        offer_candidates(tokens, static_cast<int>(index - first_beam), row.beam_sum,
                         group.candidate_count, best);
        result.candidates.resize(step.candidate_count);
        std::ranges::copy(best, result.candidates.begin() + group.first_candidate);
        result.sampled.emplace_back();
      } else if (row.chooses()) {
        const bool follows_guess = index > 0 && step.rows[index - 1].chooses() &&
                                   step.rows[index - 1].first_page == row.first_page;
        result.sampled.push_back({choose(tokens, row.choice, follows_guess)});
      } else {
        result.sampled.push_back({row.target, static_cast<float>(hash_of(tokens, row.target))});
      }
      if (row.chooses() && row.slot != kNone) {
        slots_.at(row.slot) = std::max(0, result.sampled.back().token);
      }
    }
    return result;
  }

  [[nodiscard]] Token choose(std::span<const Token> tokens, int choice, bool follows_guess) const {
    const bool unlucky = hash_of(tokens, -1) % 6 == 0;
    if (unlucky && follows_guess && faults_.cuts_drafts) return kNothingAllowed;
    return unlucky && errs_ ? kWrongGuess : next_token(tokens, choice);
  }

  Capacity capacity_;
  BackendInfo info_;
  bool errs_;
  Faults faults_;
  StepResult result_;
  std::vector<Token> cache_;
  std::vector<Token> slots_;
};

}  // namespace cria::testing
