#include "engine/output/reply_parser.h"

#include <algorithm>
#include <utility>

#include "tokenizer/chat/tags.h"

namespace cria {

ReplyParser::ReplyParser(const grammar::Frame& frame) : frame_(&frame) {
  using enum chat::ReplyStart;
  trims_start_ = frame.start == in_reasoning || (frame.start == after_reasoning && !frame.is_bound);
  if (frame.may_reason()) {
    phase_ = frame.start == fresh ? Phase::opening : Phase::reasoning;
  } else if (frame.triggers.empty() && !trims_start_) {
    phase_ = Phase::settled;
  }
}

void ReplyParser::push(std::string_view bytes, ReplyParts& parts) {
  for (; !bytes.empty() && phase_ != Phase::settled; bytes.remove_prefix(1)) {
    if (binds_next_byte()) parts.bound += bytes.front();
    take(bytes.front(), parts);
  }
  if (binds_next_byte()) parts.bound += bytes;
  parts.text += bytes;
}

void ReplyParser::finish(ReplyParts& parts) {
  const bool can_be_text = !frame_->is_bound || !(frame_->requires_call || calls_);
  if (phase_ == Phase::gap || (phase_ != Phase::reasoning && !can_be_text)) return;
  while (!held_.empty()) release(phase_ == Phase::reasoning ? parts.reasoning : parts.text);
  if (phase_ != Phase::reasoning && !trims_start_ && !calls_) parts.text += space_;
  space_.clear();
}

void ReplyParser::take(char byte, ReplyParts& parts) {
  switch (phase_) {
    case Phase::opening:
      return take_opening(byte, parts);
    case Phase::reasoning:
      return take_reasoning(byte, parts);
    case Phase::gap:
      held_ += byte;
      if (held_ == frame_->reasoning.gap) held_.clear();
      if (held_.empty() || !frame_->reasoning.gap.starts_with(held_)) start_text(parts);
      return;
    case Phase::text:
      return take_text(byte, parts);
    case Phase::calls:
      calls_->take(byte, parts.calls);
      if (!calls_->is_over()) return;
      phase_ = Phase::text;
      trims_start_ = !has_text_;
      return;
    case Phase::settled:
      parts.text += byte;
  }
}

void ReplyParser::take_opening(char byte, ReplyParts& parts) {
  if (held_.empty() && chat::is_white(byte) && !frame_->is_bound) {
    space_ += byte;
    return;
  }
  held_ += byte;
  if (!frame_->reasoning.open.starts_with(held_)) return start_text(parts);
  if (held_ != frame_->reasoning.open) return;
  held_.clear();
  space_.clear();
  trims_start_ = true;
  phase_ = Phase::reasoning;
}

void ReplyParser::take_reasoning(char byte, ReplyParts& parts) {
  held_ += byte;
  while (!frame_->reasoning.close.starts_with(held_)) release(parts.reasoning);
  if (held_ != frame_->reasoning.close) return;
  held_.clear();
  space_.clear();
  trims_start_ = !frame_->is_bound;
  if (frame_->is_bound) parts.bound += grammar::kAfterReasoning;
  phase_ = Phase::gap;
  if (!frame_->is_bound || frame_->reasoning.gap.empty()) start_text(parts);
}

/// Reads again what was held.
void ReplyParser::start_text(ReplyParts& parts) {
  phase_ = Phase::text;
  for (const char byte : std::exchange(held_, {})) take(byte, parts);
}

void ReplyParser::take_text(char byte, ReplyParts& parts) {
  held_ += byte;
  while (!held_.empty() && !may_become_a_trigger()) {
    // An answer that a grammar binds has no calls in it, and none of its white space is dropped.
    const bool is_answer = frame_->is_bound && !calls_;
    const size_t known = parts.text.size();
    if (!is_answer) release(parts.text);
    has_text_ |= parts.text.size() > known;
    if (is_answer || (frame_->triggers.empty() && !trims_start_)) {
      parts.text.append(std::exchange(space_, {})).append(std::exchange(held_, {}));
      phase_ = Phase::settled;
    }
  }
  if (held_.empty() || std::ranges::count(frame_->triggers, held_) == 0) return;
  if (!frame_->is_bound) parts.bound += held_;
  space_.clear();
  phase_ = Phase::calls;
  calls_.emplace(frame_->calls);
  for (const char opening : std::exchange(held_, {})) take(opening, parts);
}

void ReplyParser::release(std::string& part) {
  const char byte = held_.front();
  held_.erase(0, 1);
  if (chat::is_white(byte)) {
    space_ += byte;
    return;
  }
  if (std::exchange(trims_start_, false)) {
    // The first line keeps its indentation, and so does a sentence that the prompt has begun.
    const bool goes_on = phase_ == Phase::reasoning && frame_->start != chat::ReplyStart::fresh;
    const size_t line_start = space_.rfind('\n') + 1;
    space_.erase(0, line_start > 0 || goes_on ? line_start : space_.size());
  }
  part.append(space_) += byte;
  space_.clear();
}

bool ReplyParser::may_become_a_trigger() const {
  return std::ranges::any_of(frame_->triggers,
                             [&](const std::string& marker) { return marker.starts_with(held_); });
}

}  // namespace cria
