#include "kernels/cpu/sampler/adjust.h"

#include <algorithm>
#include <bit>
#include <span>

namespace cria::cpu {
namespace {

void apply_penalties(const SampleRow& row, const History& history, float* logits, int32_t* counts) {
  constexpr int32_t kDone = -1;
  const int first = row.first_penalised();
  for (int i = first; i < row.length; ++i) counts[history[i]] = 0;
  for (int i = row.first_counted(); i < row.length; ++i) ++counts[history[i]];
  for (int i = first; i < row.length; ++i) {
    const int token = history[i];
    if (counts[token] != kDone) logits[token] = penalise(row, logits[token], counts[token]);
    counts[token] = kDone;
  }
}

void apply_mask(const uint32_t* mask, int size, float* logits) {
  for (int first = 0; first < size; first += 32) {
    const int count = std::min(32, size - first);
    uint32_t banned = ~mask[first / 32] & (~0U >> (32 - count));
    if (banned == ~0U) {
      std::fill_n(logits + first, 32, -INFINITY);
      continue;
    }
    for (; banned != 0; banned &= banned - 1) logits[first + std::countr_zero(banned)] = -INFINITY;
  }
}

}  // namespace

void adjust_logits(const SampleBatch& batch, const SampleRow& row, float* logits, int32_t* counts) {
  for (const TokenBias& entry : std::span(batch.biases + row.first_bias, row.bias_count)) {
    logits[entry.token] += entry.bias;
  }
  const History history = batch.history_of(row);
  if (row.penalises()) apply_penalties(row, history, logits, counts);
  if (row.no_repeat_ngram > 0) {
    history.ban_repeats(
        row.no_repeat_ngram, 0, row.length, [&](int token) { return logits[token] != -INFINITY; },
        [&](int token) { logits[token] = -INFINITY; });
  }
  const Vocabulary& vocabulary = batch.vocabulary;
  for (int i = 0; i < vocabulary.missing_count; ++i) logits[vocabulary.missing[i]] = -INFINITY;
  for (int i = 0; row.ban_eos && i < vocabulary.eos_count; ++i) {
    logits[vocabulary.eos[i]] = -INFINITY;
  }
  if (row.mask != kNone) apply_mask(batch.mask_of(row), vocabulary.size, logits);
}

}  // namespace cria::cpu
