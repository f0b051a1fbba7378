#include "engine/decoding/constraint.h"

#include <algorithm>

#include "cria/error.h"

namespace cria {

void Constraint::rewind(int tokens) {
  for (; tokens > 0 && !unmatched_.empty(); --tokens) unmatched_.pop_back();
  if (tokens > 0) matcher_.rollback(tokens);
  matched_ -= tokens;
}

void Constraint::write_masks(std::span<const Token> draft, std::span<uint32_t> masks) {
  for (const Token token : unmatched_) {
    if (!matcher_.accept(token)) {
      throw Error(ErrorCode::internal, "the grammar refused a token that its mask had allowed");
    }
    ++matched_;
  }
  unmatched_.clear();

  const size_t words = masks.size() / (draft.size() + 1);
  write_mask(matched_, masks.first(words));
  int ahead = 0;
  for (const Token token : draft) {
    if (matcher_.is_slow() || !matcher_.accept(token)) break;
    ++ahead;
    write_mask(matched_ + ahead, masks.subspan(ahead * words, words));
  }
  std::ranges::fill(masks.subspan((ahead + 1) * words), 0);
  if (ahead > 0) matcher_.rollback(ahead);
}

void Constraint::write_mask(int generated, std::span<uint32_t> mask) {
  matcher_.fill_mask(mask);
  // The grammar may allow an end token for its text, but choosing it would end the output.
  for (const Token token : job_->end_tokens) mask[token / 32] &= ~(1U << token % 32);
  if (!matcher_.is_complete()) return;
  const bool put_off = job_->ignore_eos || generated < job_->min_tokens;
  if (put_off && std::ranges::any_of(mask, [](uint32_t word) { return word != 0; })) return;
  for (const Token token : job_->end_tokens) mask[token / 32] |= 1U << token % 32;
}

}  // namespace cria
