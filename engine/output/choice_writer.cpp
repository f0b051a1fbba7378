#include "engine/output/choice_writer.h"

#include <algorithm>
#include <string>

#include "engine/output/call_arguments.h"
#include "tokenizer/chat/tool_turns.h"

namespace cria {
namespace {

using ParserPhase = ReplyParser::Phase;

/// Nothing follows a JSON value, so a stop string could only ever cut into its data.
std::span<const StopString> stops_of(const Job& job) {
  return job.has_schema() ? std::span<const StopString>() : job.stops;
}

}  // namespace

ChoiceWriter::ChoiceWriter(const Job& job, int index, const JobContext& context,
                           const grammar::Compiled* compiled)
    : job_(job),
      index_(index),
      eos_tokens_(context.generation.eos_tokens),
      tokenizer_(context.tokenizer),
      compiled_(compiled),
      decoder_(context.tokenizer, job.prompt),
      stop_filter_(stops_of(job), job.keeps_stop),
      parser_(job.frame()) {
  decoder_.set_skips_special_tokens(job.skips_special_tokens);
  // A grammar has matched that space, and only JSON means the same without it.
  if (job.is_bound()) {
    decoder_.set_drops_leading_space(job.has_schema() && job.drops_leading_space.value_or(false));
  } else if (job.drops_leading_space) {
    decoder_.set_drops_leading_space(*job.drops_leading_space);
  }
}

bool ChoiceWriter::is_end(Token token) const {
  // Under a grammar the masks apply `min_tokens` and `ignore_eos`, so any end token ends it.
  if (job_.is_bound()) return std::ranges::count(job_.end_tokens, token) > 0;
  return (!job_.ignore_eos && std::ranges::binary_search(eos_tokens_, token)) ||
         (may_stop() && std::ranges::count(job_.stop_tokens, token) > 0);
}

void ChoiceWriter::reset(Delta& delta) const {
  delta.index = index_;
  delta.text.clear();
  delta.tokens.clear();
  delta.logprobs.clear();
  delta.top_logprobs.clear();
  delta.finish_reason.reset();
  delta.score.reset();
  delta.reasoning.clear();
  delta.reasoning_tokens = 0;
  delta.tool_calls.clear();
  delta.stop_string.reset();
}

void ChoiceWriter::push(const Sampled& sampled, std::span<const Sampled> top, Delta& delta) {
  ++generated_;
  reset(delta);
  delta.tokens.push_back(sampled.token);
  if (job_.row.logprobs >= 0) delta.logprobs.push_back(sampled.logprob);
  if (job_.row.logprobs > 0) delta.top_logprobs.push_back(job_.likeliest(top));

  if (is_end(sampled.token)) {
    if (job_.keeps_stop && !job_.is_bound()) decode(sampled.token);
    const auto spelt =
        std::ranges::find(job_.stops, tokenizer_.spelling(sampled.token), &StopString::text);
    if (spelt != job_.stops.end()) delta.stop_string = spelt->text();
    return end(FinishReason::stop, delta);
  }
  const bool was_reasoning = parser_.phase() == ParserPhase::reasoning;
  decode(sampled.token);
  write_piece(/*is_last=*/false, delta);
  delta.reasoning_tokens = was_reasoning || parser_.phase() == ParserPhase::reasoning ? 1 : 0;
  if (stop_ != nullptr || has_invalid_call_ || has_its_one_call()) {
    end(FinishReason::stop, delta);
  } else if (generated_ == job_.max_tokens) {
    end(FinishReason::length, delta);
  }
}

void ChoiceWriter::finish(FinishReason reason, Delta& delta) {
  reset(delta);
  end(reason, delta);
}

void ChoiceWriter::decode(Token token) {
  const std::string mark =
      parser_.phase() == ParserPhase::settled ? "" : grammar::mark_of(tokenizer_, token);
  if (mark.empty()) return decoder_.push(token, piece_);
  decoder_.finish(piece_);
  piece_ += mark;
}

void ChoiceWriter::write_piece(bool is_last, Delta& delta) {
  if (parser_.phase() != ParserPhase::settled) {
    ReplyParts parts;
    parser_.push(piece_, parts);
    if (is_last) parser_.finish(parts);
    delta.reasoning += unmarked(parts.reasoning);
    piece_ = unmarked(parts.text);
    for (const WrittenCall& call : parts.calls) write_call(call, delta);
    has_invalid_call_ |= parser_.is_broken();
  }
  const size_t known = delta.text.size();
  stop_ = stop_filter_.push(piece_, may_stop(), delta.text);
  piece_.clear();
  text_bytes_ += delta.text.size() - known;
}

void ChoiceWriter::write_call(const WrittenCall& call, Delta& delta) {
  if (has_invalid_call_ || has_its_one_call()) return;
  std::optional<std::string> arguments =
      valid_arguments(call, job_.frame().calls, *compiled_->grammar);
  has_invalid_call_ = !arguments;
  if (!arguments) return;
  // An odd factor keeps the numbers of a request's calls apart, and spreads them over all digits.
  const uint64_t number = uint64_t(index_) << 32 | calls_++;
  const uint64_t hash = (job_.call_id_seed + number) * 0x9E3779B97F4A7C15;
  delta.tool_calls.push_back({chat::call_id(hash), call.name, *std::move(arguments)});
}

std::string ChoiceWriter::unmarked(std::string_view marked) const {
  std::string text;
  for (size_t at = 0; (at = marked.find(grammar::kSpecialMark)) != std::string_view::npos;
       marked.remove_prefix(at + grammar::kMarkSize)) {
    text += marked.substr(0, at);
    if (!job_.skips_special_tokens)
      text += tokenizer_.spelling(grammar::marked_token(marked.substr(at)));
  }
  return text.append(marked);
}

void ChoiceWriter::end(FinishReason reason, Delta& delta) {
  if (stop_ == nullptr) {
    decoder_.finish(piece_);
    write_piece(/*is_last=*/true, delta);
    stop_filter_.finish(delta.text);
  }
  if (stop_ != nullptr && reason != FinishReason::cancelled) {
    reason = FinishReason::stop;
    delta.stop_string = stop_->text();
  }
  if (reason == FinishReason::stop) {
    const bool is_in_call = parser_.phase() == ParserPhase::calls && !has_its_one_call();
    if (calls_ > 0) reason = FinishReason::tool_calls;
    if (has_invalid_call_ || is_in_call) reason = FinishReason::invalid;
  }
  delta.finish_reason = reason;
}

}  // namespace cria
