#include "tokenizer/algorithms/added_tokens.h"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "tokenizer/errors.h"
#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

constexpr size_t kMaxTokenBytes = 1024;

unsigned char byte_at(std::string_view text, size_t offset) { return text[offset]; }

bool touches_word(std::string_view text, size_t begin, size_t end) {
  return (begin > 0 && is_word_character(previous_character(text, begin))) ||
         (end < text.size() && is_word_character(next_character(text, end)));
}

size_t skip_space_backwards(std::string_view text, size_t offset, size_t floor) {
  size_t previous = offset;
  while (offset > floor && is_white_space(previous_character(text, previous))) offset = previous;
  return std::max(offset, floor);
}

size_t skip_space(std::string_view text, size_t offset) {
  size_t next = offset;
  while (offset < text.size() && is_white_space(next_character(text, next))) offset = next;
  return offset;
}

/// Some added tokens are no markers: a single character, which the vocabulary may have no other way
/// to spell, or a run of white space, which indents all the code that the model was trained on.
bool is_ordinary_vocabulary(std::string_view content) {
  constexpr char32_t kMetaspace = U'\u2581';
  size_t characters = 0;
  bool is_blank = true;
  for (size_t offset = 0; offset < content.size(); ++characters) {
    const char32_t character = next_character(content, offset);
    is_blank = is_blank && (is_white_space(character) || character == kMetaspace);
  }
  return is_blank || characters == 1;
}

bool is_html_tag(std::string_view token) {
  constexpr std::string_view kNames =
      " a b bbox blockquote body caption code div em footer h1 h2 h3 h4 h5 h6 html i iframe img li "
      "s span strong sub sup table tbody td tfoot th thead tr u ul ";
  if (!token.starts_with('<') || !token.ends_with('>')) return false;
  token.remove_prefix(token.starts_with("</") ? 2 : 1);
  token.remove_suffix(1);
  return token.find(' ') == std::string_view::npos &&
         kNames.find(" " + std::string(token) + " ") != std::string_view::npos;
}

}  // namespace

void find_html_tags(std::vector<AddedToken>& tokens) {
  if (std::ranges::count(tokens, "<blockquote>", &AddedToken::content) == 0) return;
  for (AddedToken& token : tokens) token.is_html = is_html_tag(token.content);
}

bool AddedToken::is_banned_in(Origin origin) const {
  if (special || marks_turn) return origin != Origin::prompt;
  return origin == Origin::plain && !is_html &&
         !is_ordinary_vocabulary(std::string_view(content).substr(prefix_bytes));
}

AddedTokenMatcher::AddedTokenMatcher(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  // Two tokens can be the same once normalized; the lower id wins.
  std::ranges::sort(tokens_, {},
                    [](const AddedToken& token) { return std::tie(token.content, token.id); });
  for (const AddedToken& token : tokens_) {
    if (token.content.size() > kMaxTokenBytes) {
      throw_unsupported("an added token of over " + std::to_string(kMaxTokenBytes) + " bytes");
    }
    first_bytes_.set(byte_at(token.content, 0));
  }
}

const AddedToken* AddedTokenMatcher::longest_at(TracedView input, size_t begin) const {
  if (!first_bytes_[byte_at(input.text, begin)]) return nullptr;
  const std::string_view text = input.text.substr(begin);
  const auto may_match = [&](const AddedToken& token) {
    return !token.is_banned_in(
        input.slice(begin + token.prefix_bytes, begin + token.content.size()).strictest());
  };
  const AddedToken* longest = nullptr;
  // Every candidate starts with the first `depth` bytes of the text, and is longer than that.
  std::span<const AddedToken> candidates = tokens_;
  for (size_t depth = 0; depth < text.size() && !candidates.empty(); ++depth) {
    candidates = std::ranges::equal_range(
        candidates, byte_at(text, depth), {},
        [&](const AddedToken& token) { return byte_at(token.content, depth); });
    while (!candidates.empty() && candidates.front().content.size() == depth + 1) {
      const bool is_longer = longest == nullptr || longest->content.size() <= depth;
      if (is_longer && may_match(candidates.front())) longest = &candidates.front();
      candidates = candidates.subspan(1);
    }
  }
  return longest;
}

std::vector<AddedTokenMatcher::Segment> AddedTokenMatcher::split(TracedView input) const {
  const std::string_view text = input.text;
  std::vector<Segment> segments;
  size_t done = 0;       // the end of the last segment
  size_t space_end = 0;  // of the last run that rstrip took, so that no run is scanned twice
  for (size_t cursor = 0; cursor < text.size();) {
    const AddedToken* token = longest_at(input, cursor);
    if (token == nullptr) {
      ++cursor;
      continue;
    }

    // As in Hugging Face, the search resumes right after the token's own text, even if the match is
    // dropped or rstrip extends it. So a token made of spaces can start before `done`.
    size_t begin = cursor;
    cursor += token->content.size();
    size_t end = cursor;
    if (token->single_word && touches_word(text, begin, end)) continue;
    if (token->lstrip) begin = skip_space_backwards(text, begin, done);
    if (token->rstrip) end = space_end = skip_space(text, std::max(end, space_end));
    if (begin >= end) continue;

    segments.push_back({input.slice(done, std::max(begin, done)), token->id});
    done = end;
  }
  segments.push_back({input.slice(done, text.size()), std::nullopt});
  return segments;
}

}  // namespace cria::tokenizer
