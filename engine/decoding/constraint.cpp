#include "engine/decoding/constraint.h"

#include <algorithm>

#include "cria/error.h"

namespace cria {
namespace {

void allow(Token token, std::span<uint32_t> mask) { mask[token / 32] |= 1U << token % 32; }

void ban(std::span<const Token> tokens, std::span<uint32_t> mask) {
  for (const Token token : tokens) mask[token / 32] &= ~(1U << token % 32);
}

}  // namespace

Constraint::Constraint(const Job& job, const tokenizer::Tokenizer& tokenizer,
                       const grammar::Compiled* compiled)
    : job_(&job), tokenizer_(&tokenizer), compiled_(compiled), output_(job, tokenizer) {
  if (compiled != nullptr) matcher_ = compiled->start;
}

void Constraint::rewind(int tokens) {
  unmatch(output_.size() - tokens);
  output_.cut_back(output_.size() - tokens);
}

void Constraint::unmatch(size_t tokens) {
  int accepted = 0;
  for (; matched_ > tokens; --matched_) accepted += output_.bound_in(matched_ - 1).empty() ? 0 : 1;
  if (accepted > 0) matcher_->rollback(accepted);
}

bool Constraint::write_masks(std::span<const Token> draft, std::span<uint32_t> masks,
                             ThreadClock::time_point deadline) {
  if (matcher_) matcher_->set_deadline(deadline);
  const size_t words = masks.size() / (draft.size() + 1);
  const size_t generated = output_.size();
  const bool is_hurried = deadline != ThreadClock::time_point::max();
  if (!draft.empty()) output_.save();
  size_t written = 0;
  try {
    if (!catch_up()) {
      throw Error(ErrorCode::internal, "the grammar refused a token that its mask had allowed");
    }
    do {
      write_mask(masks.subspan(written * words, words),
                 is_hurried ? grammar::Effort::small : grammar::Effort::any);
      if (written++ == draft.size()) break;
      output_.push(draft[written - 1]);
    } while (catch_up());
  } catch (const grammar::OutOfTime&) {  // NOLINT(bugprone-empty-catch): `written` tells
  }
  std::ranges::fill(masks.subspan(written * words), 0);
  rewind(static_cast<int>(output_.size() - generated));
  return written > 0;
}

bool Constraint::catch_up() {
  for (; matched_ < output_.size(); ++matched_) {
    const std::string_view bytes = output_.bound_in(matched_);
    if (!bytes.empty() && !matcher_->accept(bytes)) return false;
  }
  return true;
}

void Constraint::write_mask(std::span<uint32_t> mask, grammar::Effort effort) {
  if (output_.parser().binds_next_byte()) return write_bound_mask(mask, effort);
  const bool reasons = output_.parser().phase() == ReplyParser::Phase::reasoning;
  const std::vector<Token>& closer = job_->reasoning_closer;
  const int overdue = output_.reasoning_tokens() - job_->max_reasoning_tokens;
  if (!reasons || overdue < 0 || overdue >= std::ssize(closer)) return write_free_mask(mask);
  std::ranges::fill(mask, 0);
  allow(closer[overdue], mask);
}

void Constraint::write_free_mask(std::span<uint32_t> mask) {
  std::ranges::fill(mask, ~0U);
  job_->token_rules.narrow(output_.tokens(), mask);
  if (matcher_) ban(overruns(), mask);
  if (job_->is_bound()) ban(job_->end_tokens, mask);  // since the answer is still to come
}

const std::vector<Token>& Constraint::overruns() {
  const ReplyParser& parser = output_.parser();
  std::pair key(parser.phase(), parser.held());
  if (const auto known = overruns_.find(key); known != overruns_.end()) return known->second;
  std::vector<Token> refused;
  for (const Token token : compiled_->straddlers) {
    ReplyParts parts;
    ReplyParser(parser).push(tokenizer_->bytes(token), parts);
    if (parts.bound.empty()) continue;
    matcher_->accept(parts.bound) ? matcher_->rollback(1) : refused.push_back(token);
  }
  return overruns_[std::move(key)] = std::move(refused);
}

void Constraint::write_bound_mask(std::span<uint32_t> mask, grammar::Effort effort) {
  matcher_->fill_mask(mask);
  job_->token_rules.narrow(output_.tokens(), mask);
  // The grammar may allow an end token for its text, but choosing it would end the output.
  ban(job_->end_tokens, mask);
  if (!matcher_->is_complete()) return;
  const bool put_off = job_->ignore_eos || std::ssize(output_.tokens()) < job_->min_tokens;
  if (put_off && std::ranges::any_of(mask, [](uint32_t word) { return word != 0; })) return;
  for (const Token token : job_->end_tokens) allow(token, mask);
  if (job_->has_schema() && !output_.parser().has_opened_a_call()) validate(effort);
}

/// Done with the mask that allows the end, so that it too keeps to the deadline.
void Constraint::validate(grammar::Effort effort) {
  const std::optional<bool> passes = grammar::try_schema(
      *compiled_->grammar, output_.bound().substr(output_.text_start()), effort);
  if (!passes) throw grammar::OutOfTime();
  passes_.resize(std::max(passes_.size(), output_.size() + 1));
  passes_[output_.size()] = *passes;
}

FinishReason Constraint::judge_stop(Token last, std::optional<size_t> cut_at) {
  bool is_met = true;
  if (job_->has_schema()) {
    is_met = output_.size() < passes_.size() && passes_[output_.size()];
  } else if (job_->is_bound() && cut_at) {
    is_met = matches_up_to(*cut_at, last);
  }
  return is_met ? FinishReason::stop : FinishReason::invalid;
}

/// Takes the matcher back to the last token before the cut, so that only a few bytes are matched.
bool Constraint::matches_up_to(size_t bytes, Token last) {
  output_.save();
  output_.push(last);
  const size_t cut = output_.text_start() + bytes;
  size_t kept = matched_;
  while (output_.bound_by(kept) > cut) --kept;
  unmatch(kept);
  const std::string rest(output_.bound().substr(0, cut).substr(output_.bound_by(kept)));
  output_.cut_back(output_.size() - 1);
  matcher_->set_deadline(ThreadClock::time_point::max());
  try {
    return matcher_->is_complete(rest);
  } catch (const Error&) {  // The grammar is too ambiguous to tell.
    return false;
  }
}

}  // namespace cria
