#pragma once

// What the samplers of both back ends take and give, and the arithmetic on which they must agree.
// A row is a position that needs logits. Its raw logits are the model's; its adjusted logits are
// those after biases, penalties, bans and the grammar's mask.

#include <cmath>
#include <cstdint>
#include <cstring>

#include "kernels/shapes.h"

namespace cria {

inline constexpr int kTokenIdBits = 20;
inline constexpr int kMaxVocabulary = 1 << kTokenIdBits;
inline constexpr int kMaxTopLogprobs = 20;
inline constexpr int kMaxBeams = 256;
inline constexpr int kMaxCandidatesPerBeam = 16;

/// In place of a row's slot or mask.
inline constexpr int32_t kNone = -1;

/// What the sampler does with a row.
enum class SampleMode : int32_t {
  skip,   ///< Padding.
  score,  ///< Only report the logprob of `target`.
  beam,   ///< Offer continuations to a beam search.
  greedy,
  draw,  ///< Choose at random.
};

struct TokenBias {
  int32_t token = 0;
  float bias = 0;
};

/// How to turn one row of logits into a token.
struct SampleRow {
  SampleMode mode = SampleMode::skip;
  int32_t slot = 0;       ///< The entry of `slot_tokens` that gets the chosen token, or `kNone`.
  int32_t target = 0;     ///< For `score`.
  int32_t logprobs = -1;  ///< How many alternatives to report beside the token; -1: no logprobs.

  // The sequence's tokens so far, which live in its cache pages.
  int32_t first_page = 0;  ///< Where its page table starts in `SampleBatch::pages`.
  int32_t length = 0;      ///< Also the position of the token being chosen.
  int32_t prompt_length = 0;

  int32_t first_bias = 0;  ///< In `SampleBatch::biases`.
  int32_t bias_count = 0;  ///< No token appears twice.
  float repetition_penalty = 1;
  float frequency_penalty = 0;
  float presence_penalty = 0;
  int32_t penalty_window = 0;  ///< If positive, the penalties see only this many latest tokens.
  int32_t no_repeat_ngram = 0;
  bool ban_eos = false;
  int32_t mask = kNone;  ///< Which of the batch's masks lists the tokens that it may choose.

  float filter_scale = 1;  ///< 1 / temperature for top-k, top-p and min-p; finite.
  float draw_scale = 1;    ///< 1 / temperature for the draw; finite.
  int32_t top_k = 0;
  float log_min_p = -INFINITY;
  double top_p = 1;
  uint64_t seed = 0;
  int32_t choice = 0;  ///< Which of its request's choices this is, so that each draws differently.

  // The beams of one search are consecutive rows. Only the first sets the last three fields.
  float beam_sum = 0;  ///< Of the beam's adjusted logprobs so far.
  int32_t beam_rows = 0;
  int32_t first_candidate = 0;  ///< In `SampleBatch::candidates`.
  int32_t candidate_count = 0;

  [[nodiscard]] CRIA_HOST_DEVICE bool chooses() const { return mode >= SampleMode::greedy; }
  [[nodiscard]] CRIA_HOST_DEVICE bool penalises() const {
    return repetition_penalty != 1 || frequency_penalty != 0 || presence_penalty != 0;
  }
  /// The first position that the repetition penalty sees.
  [[nodiscard]] CRIA_HOST_DEVICE int first_penalised() const {
    return penalty_window > 0 && penalty_window < length ? length - penalty_window : 0;
  }
  /// The first that the frequency and presence penalties count. Never before `first_penalised`.
  [[nodiscard]] CRIA_HOST_DEVICE int first_counted() const {
    return penalty_window > 0 ? first_penalised() : prompt_length;
  }
  [[nodiscard]] CRIA_HOST_DEVICE bool reads_history() const {
    return penalises() || no_repeat_ngram > 0;
  }
  [[nodiscard]] CRIA_HOST_DEVICE bool truncates() const {
    return mode == SampleMode::draw && (top_k > 0 || top_p < 1);
  }
};

/// The ids that may be generated.
struct Vocabulary {
  int32_t size = 0;                  ///< Logits in a row.
  int32_t limit = 0;                 ///< The tokenizer has no id from here up.
  const int32_t* missing = nullptr;  ///< Ids below the limit that it lacks as well.
  int32_t missing_count = 0;
  const int32_t* eos = nullptr;
  int32_t eos_count = 0;

  /// Whether the row chooses from adjusted logits.
  [[nodiscard]] CRIA_HOST_DEVICE bool adjusts(const SampleRow& row) const {
    return row.chooses() && (missing_count > 0 || row.bias_count > 0 || row.ban_eos ||
                             row.reads_history() || row.mask != kNone);
  }
};

/// A mask allows the tokens whose bits are set: bit `token % 32` of word `token / 32`.
CRIA_HOST_DEVICE constexpr int mask_words(int vocab_size) { return ceil_div(vocab_size, 32); }

// In place of a token, for a row that failed.
inline constexpr int32_t kNotANumber = -1;
inline constexpr int32_t kNothingAllowed = -2;

struct Sampled {
  int32_t token = 0;
  float logprob = 0;
};

/// Turns a row's logits into logprobs.
struct LogSoftmax {
  float peak = 0;     ///< The largest logit.
  float log_sum = 0;  ///< Of e^(logit - peak).

  CRIA_HOST_DEVICE float operator()(float logit) const { return logit - peak - log_sum; }
};

/// One beam with one more token.
struct BeamCandidate {
  int32_t beam = 0;
  int32_t token = kNothingAllowed;  ///< Stays so once the allowed continuations have run out.
  float sum = 0;
  float logprob = 0;  ///< Of the token alone and unadjusted, if the rows ask for logprobs.
};

/// Orders tokens: a higher key is a higher logit or, on a tie, a lower id. No token has key 0.
using RankKey = uint64_t;

CRIA_HOST_DEVICE inline RankKey rank_key(float logit, int token) {
  const float unsigned_zero = logit + 0.0F;  // -0 and +0 must tie
  uint32_t bits = 0;
  memcpy(&bits, &unsigned_zero, sizeof bits);
  bits = (bits >> 31) != 0 ? ~bits : bits | 0x80000000U;
  return RankKey{bits} << kTokenIdBits | static_cast<uint32_t>(kMaxVocabulary - 1 - token);
}

CRIA_HOST_DEVICE inline int token_of(RankKey key) {
  return kMaxVocabulary - 1 - static_cast<int>(key % kMaxVocabulary);
}

CRIA_HOST_DEVICE inline float logit_of(RankKey key) {
  auto bits = static_cast<uint32_t>(key >> kTokenIdBits);
  bits = (bits >> 31) != 0 ? bits & 0x7FFFFFFFU : ~bits;
  float logit = 0;
  memcpy(&logit, &bits, sizeof logit);
  return logit;
}

/// Orders a search's candidates: by sum, then by lowest beam, then by lowest id.
using BeamKey = uint64_t;

CRIA_HOST_DEVICE inline BeamKey beam_key(RankKey key, int beam) {
  const BeamKey sum_and_beam = key / kMaxVocabulary * kMaxBeams + (kMaxBeams - 1 - beam);
  return sum_and_beam * kMaxVocabulary + key % kMaxVocabulary;
}

CRIA_HOST_DEVICE inline BeamCandidate candidate_of(BeamKey key) {
  const BeamKey sum_and_beam = key / kMaxVocabulary;
  return {kMaxBeams - 1 - static_cast<int>(sum_and_beam % kMaxBeams), token_of(key),
          logit_of(sum_and_beam / kMaxBeams * kMaxVocabulary), 0};
}

/// Where a row is truncated: tokens with lower keys are dropped. 0 keeps everything.
struct Cuts {
  RankKey top_k = 0;
  RankKey top_p = 0;  ///< Of top-k and top-p together.
};

CRIA_HOST_DEVICE inline bool passes_min_p(const SampleRow& row, float logit, float best_logit) {
  return (logit - best_logit) * row.filter_scale >= row.log_min_p;
}

/// For a token that occurs from `first_penalised` on, and `count` times from `first_counted` on.
CRIA_HOST_DEVICE inline float penalise(const SampleRow& row, float logit, int count) {
  logit = logit > 0 ? logit / row.repetition_penalty : logit * row.repetition_penalty;
  if (count == 0) return logit;
  return logit - fmaf(row.frequency_penalty, static_cast<float>(count), row.presence_penalty);
}

/// A sequence's tokens, read through its page table.
struct History {
  const int32_t* tokens;  ///< [cache indices]
  const int32_t* pages;
  int length;

  CRIA_HOST_DEVICE int operator[](int position) const {
    return tokens[cache_index(pages, position)];
  }

  /// Calls `ban(token)` for each token at a position from `first` to `end` that, chosen again,
  /// would repeat the n-gram that ends there, if `is_open(token)`. That is false once a token is
  /// banned. With it and a rolling hash, the time does not grow with n times the length.
  template <class IsOpen, class Ban>
  CRIA_HOST_DEVICE void ban_repeats(int n, int first, int end, const IsOpen& is_open,
                                    const Ban& ban) const {
    constexpr uint64_t kBase = 0x9E3779B97F4A7C15;
    const int lead = n - 1;  // the tokens of an n-gram before its last
    if (first < lead) first = lead;
    if (first >= end) return;
    uint64_t wanted = 0;   // the hash of the lead that ends the history
    uint64_t rolling = 0;  // and of the one before `position`
    uint64_t power = 1;
    for (int back = lead; back > 0; --back) {
      wanted = wanted * kBase + (*this)[length - back];
      rolling = rolling * kBase + (*this)[first - back];
      power *= kBase;
    }
    for (int position = first; position < end; ++position) {
      const int token = (*this)[position];
      if (rolling == wanted && is_open(token) && ends_as_before(position, lead)) ban(token);
      rolling = rolling * kBase + token - power * (*this)[position - lead];
    }
  }

  /// Whether the last `count` tokens are the same as those before `position`.
  [[nodiscard]] CRIA_HOST_DEVICE bool ends_as_before(int position, int count) const {
    for (int back = 1; back <= count; ++back) {
      if ((*this)[position - back] != (*this)[length - back]) return false;
    }
    return true;
  }
};

/// The arguments of a sampler. All pointers are to the device's memory.
struct SampleBatch {
  Vocabulary vocabulary;
  const SampleRow* rows = nullptr;  ///< [row_count]
  int row_count = 0;
  const float* logits = nullptr;  ///< [row_count][stride]
  size_t stride = 0;              ///< A multiple of 4.
  const TokenBias* biases = nullptr;
  const int32_t* pages = nullptr;    ///< The sequences' page tables, end to end.
  const int32_t* history = nullptr;  ///< [cache indices] token ids
  const uint32_t* masks = nullptr;   ///< [masks][mask_words]

  float* adjusted = nullptr;  ///< [row_count][stride]; for rows that are adjusted or beams.
  Cuts* cuts = nullptr;       ///< [row_count]
  LogSoftmax* log_softmaxes = nullptr;  ///< [row_count]; working space.
  Sampled* sampled = nullptr;           ///< [row_count]
  Sampled* top_logprobs = nullptr;      ///< [row_count][kMaxTopLogprobs]
  int32_t* slot_tokens = nullptr;       ///< [slots] inputs of the next step; 0 if the row failed
  BeamCandidate* candidates = nullptr;  ///< Each beam search's best continuations, in order.

  [[nodiscard]] CRIA_HOST_DEVICE History history_of(const SampleRow& row) const {
    return {history, pages + row.first_page, row.length};
  }

  [[nodiscard]] CRIA_HOST_DEVICE const uint32_t* mask_of(const SampleRow& row) const {
    return masks + static_cast<size_t>(row.mask) * mask_words(vocabulary.size);
  }

  CRIA_HOST_DEVICE void keep_choice(const SampleRow& row, int token) const {
    if (row.chooses() && row.slot != kNone) slot_tokens[row.slot] = token < 0 ? 0 : token;
  }

  /// The logits from which row `index` chooses.
  [[nodiscard]] CRIA_HOST_DEVICE const float* choice_logits(int index) const {
    return (vocabulary.adjusts(rows[index]) ? adjusted : logits) + index * stride;
  }
};

}  // namespace cria
