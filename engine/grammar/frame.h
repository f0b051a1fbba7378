#pragma once

// The parts of a chat's reply other than its text: reasoning, and calls of tools.
//
// Their markers may be special tokens, which have no text. So grammars and parsers read *marked*
// bytes, in which each special token is a run that UTF-8 lacks. No text can imitate one.

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cria/request.h"
#include "tokenizer/chat/reply_syntax.h"
#include "tokenizer/tokenizer.h"

namespace cria::grammar {

inline constexpr char kSpecialMark = '\xFE';  ///< Then the token's id, in continuation bytes.
inline constexpr size_t kMarkSize = 5;
/// Given to a matcher in place of a reply's reasoning, which no grammar binds. No token has it.
inline constexpr char kAfterReasoning = '\xFD';

/// Empty unless `token` is special.
std::string mark_of(const tokenizer::Tokenizer& tokenizer, Token token);
/// The token whose mark starts `bytes`.
Token marked_token(std::string_view bytes);

/// Its texts are marked. The default is the frame of a prompt's free continuation.
struct Frame {
  chat::ReplyStart start = chat::ReplyStart::in_text;
  chat::ReasoningSyntax reasoning;

  /// Whether a grammar binds all but the reasoning. Otherwise it binds only calls.
  bool is_bound = false;

  chat::CallSyntax calls;
  /// In free text, each of these starts a call. Empty if there can be none.
  std::vector<std::string> triggers;
  bool requires_call = false;
  bool ends_after_one_call = false;

  [[nodiscard]] bool may_reason() const {
    return start == chat::ReplyStart::fresh || start == chat::ReplyStart::in_reasoning;
  }

  auto operator<=>(const Frame&) const = default;
};

/// A tool that a reply may call.
struct ToolSchema {
  std::string name;
  std::string parameters;

  auto operator<=>(const ToolSchema&) const = default;
};

/// What a reply may hold beside a constraint's own text.
struct Reply {
  Frame frame;
  std::vector<ToolSchema> tools;

  auto operator<=>(const Reply&) const = default;
};

/// The tokens that might complete a marker at which free text ends, and go on beyond it.
std::vector<Token> find_straddlers(const Frame& frame, const tokenizer::Tokenizer& tokenizer,
                                   int vocab_size);

}  // namespace cria::grammar
