#include "tools/server/routes/text_offsets.h"

#include <algorithm>

#include "engine/base/utf8.h"

namespace cria::server {
namespace {

/// How far a token is looked for. The text can have what no token spells: white space that a marker
/// swallowed, or characters that were normalised or are unknown.
constexpr size_t kMostSkippedBytes = 256;

/// Whether the tokens start with more spaces than the text does.
bool starts_with_added_space(std::span<const Token> tokens, std::string_view text,
                             const Tokenizer& tokenizer) {
  for (const Token token : tokens) {
    for (const char byte : tokenizer.token_spelling(token)) {
      if (byte != ' ') return false;
      if (!text.starts_with(' ')) return true;
      text.remove_prefix(1);
    }
  }
  return false;
}

}  // namespace

std::vector<int64_t> text_offsets(std::string_view text, std::span<const Token> tokens,
                                  size_t added, const Tokenizer& tokenizer) {
  std::vector<int64_t> offsets(std::min(added, tokens.size()));
  int64_t offset = 0;
  const auto pass = [&](size_t bytes) {
    offset += count_characters(text.substr(0, bytes));
    text.remove_prefix(bytes);
  };
  bool follows_space = false;
  for (size_t i = offsets.size(); i < tokens.size(); ++i) {
    std::string_view spelling = tokenizer.token_spelling(tokens[i]);
    const bool has_added_space = spelling.starts_with(' ') && !follows_space &&
                                 starts_with_added_space(tokens.subspan(i), text, tokenizer);
    if (!spelling.empty()) follows_space = spelling.ends_with(' ');
    if (has_added_space) spelling.remove_prefix(1);
    const size_t start = text.substr(0, kMostSkippedBytes + spelling.size()).find(spelling);
    const bool found = start != std::string_view::npos;
    if (found) pass(start);
    offsets.push_back(offset);
    if (found) pass(spelling.size());
  }
  return offsets;
}

}  // namespace cria::server
