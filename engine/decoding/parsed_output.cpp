#include "engine/decoding/parsed_output.h"

namespace cria {

ReplyParts ParsedOutput::parse(Token token) {
  ReplyParts parts;
  const std::string_view bytes = tokenizer_->bytes(token);
  parser_.push(bytes.empty() ? grammar::mark_of(*tokenizer_, token) : std::string(bytes), parts);
  return parts;
}

void ParsedOutput::push(Token token) {
  const bool reasons = parser_.phase() == ReplyParser::Phase::reasoning;
  bound_ += parse(token).bound;
  ends_.push_back({static_cast<uint32_t>(bound_.size()), reasoning_tokens() + (reasons ? 1 : 0),
                   parser_.phase() == ReplyParser::Phase::settled});
  tokens_.push_back(token);
}

void ParsedOutput::cut_back(size_t size) {
  if (size == tokens_.size()) return;
  tokens_.resize(size);
  ends_.resize(size);
  bound_.resize(bound_by(size));
  if (size < saved_size_) {
    saved_ = ReplyParser(*frame_);
    saved_size_ = 0;
  }
  if (size > 0 && ends_.back().is_settled) return;
  parser_ = saved_;
  for (const Token token : tokens().subspan(saved_size_)) parse(token);
}

void ParsedOutput::save() {
  saved_ = parser_;
  saved_size_ = size();
}

size_t ParsedOutput::text_start() const {
  const size_t mark = bound_.find(grammar::kAfterReasoning);
  return mark == std::string::npos ? 0 : mark + 1 + frame_->reasoning.gap.size();
}

}  // namespace cria
