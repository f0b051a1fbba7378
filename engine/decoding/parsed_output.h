#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/output/reply_parser.h"
#include "engine/request/job.h"

namespace cria {

/// One output's tokens, with the bytes of each that its grammar binds. Tokens can be taken back.
class ParsedOutput {
 public:
  /// Both must outlive it.
  ParsedOutput(const Job& job, const tokenizer::Tokenizer& tokenizer)
      : frame_(&job.frame()), tokenizer_(&tokenizer), parser_(job.frame()), saved_(job.frame()) {}

  void push(Token token);
  /// Keeps the first `size` tokens. It parses again from the last `save`, or else from the start.
  void cut_back(size_t size);
  void save();

  [[nodiscard]] size_t size() const { return tokens_.size(); }
  [[nodiscard]] std::span<const Token> tokens() const { return tokens_; }
  [[nodiscard]] const ReplyParser& parser() const { return parser_; }
  /// How many tokens have started inside the reasoning.
  [[nodiscard]] int reasoning_tokens() const { return ends_.empty() ? 0 : ends_.back().reasoning; }

  [[nodiscard]] std::string_view bound() const { return bound_; }
  /// How much of that comes from the first `tokens` tokens.
  [[nodiscard]] size_t bound_by(size_t tokens) const {
    return tokens == 0 ? 0 : ends_[tokens - 1].bound;
  }
  [[nodiscard]] std::string_view bound_in(size_t index) const {
    return bound().substr(bound_by(index), bound_by(index + 1) - bound_by(index));
  }
  /// Where the reply's text starts in `bound`, if a grammar binds it all.
  [[nodiscard]] size_t text_start() const;

 private:
  /// How things stand after a token.
  struct End {
    uint32_t bound;
    int reasoning;
    bool is_settled;
  };

  ReplyParts parse(Token token);

  const grammar::Frame* frame_;
  const tokenizer::Tokenizer* tokenizer_;
  std::vector<Token> tokens_;
  std::vector<End> ends_;
  std::string bound_;
  ReplyParser parser_;
  ReplyParser saved_;
  size_t saved_size_ = 0;
};

}  // namespace cria
