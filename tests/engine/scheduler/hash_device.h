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

  StepResult run(const Step& step) {
    EXPECT_LE(std::ssize(step.tokens), capacity_.step_tokens);
    EXPECT_LE(std::ssize(step.rows), capacity_.logit_rows);
    EXPECT_LE(std::ssize(step.sequences), capacity_.sequences);
    for (const PageCopy& copy : step.copies) {
      EXPECT_EQ(std::ranges::count(step.copies, copy.to, &PageCopy::from), 0);
      std::copy_n(&cache_.at(copy.from * kPageTokens), kPageTokens,
                  &cache_.at(copy.to * kPageTokens));
    }
    std::vector<std::vector<Token>> seen;
    std::set<int> written;
    for (const SequenceSpan& sequence : step.sequences) {
      std::vector<Token> tokens;
      for (int i = -sequence.position; i < sequence.token_count; ++i) {
        const int index = cache_index(&step.pages.at(sequence.first_page), sequence.position + i);
        if (i >= 0)
          cache_.at(index) = resolve_token(step.tokens[sequence.first_token + i], slots_.data());
        tokens.push_back(cache_.at(index));
        if (i < 0) continue;
        EXPECT_TRUE(written.insert(index).second);
        seen.push_back(tokens);
      }
    }

    StepResult result{.top_logprobs = std::vector<Sampled>(step.rows.size() * kMaxTopLogprobs)};
    std::vector<BeamCandidate> best;
    size_t first_beam = 0;
    for (size_t index = 0; index < step.rows.size(); ++index) {
      const SampleRow& row = step.rows[index];
      const std::vector<Token>& tokens = seen.at(step.logit_tokens[index]);
      EXPECT_EQ(row.length, std::ssize(tokens));
      if (row.mode == SampleMode::beam) {
        if (row.beam_rows > 0) first_beam = index;
        if (row.beam_rows > 0) best.clear();
        const SampleRow& group = step.rows[first_beam];
        offer_candidates(tokens, static_cast<int>(index - first_beam), row.beam_sum,
                         group.candidate_count, best);
        result.candidates.resize(step.candidate_count);
        std::ranges::copy(best, result.candidates.begin() + group.first_candidate);
        result.sampled.emplace_back();
      } else if (row.chooses()) {
        const bool wrong = errs_ && hash_of(tokens, -1) % 6 == 0;
        result.sampled.push_back({wrong ? '?' : next_token(tokens, row.choice)});
        if (row.slot != kNone) slots_.at(row.slot) = result.sampled.back().token;
      } else {
        result.sampled.push_back({row.target, static_cast<float>(hash_of(tokens, row.target))});
      }
    }
    return result;
  }

 private:
  Capacity capacity_;
  BackendInfo info_;
  bool errs_;
  StepResult result_;
  std::vector<Token> cache_;
  std::vector<Token> slots_;
};

}  // namespace cria::testing
