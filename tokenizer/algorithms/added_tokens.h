#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/algorithms/traced_text.h"

namespace cria::tokenizer {

/// A token that is found in the text as a whole, before any splitting or merging.
struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool special = false;      // left out of decoded text
  bool normalized = false;   // looked for after normalization, not before
  bool single_word = false;  // not matched next to a word character
  bool lstrip = false;       // takes the white space before it
  bool rstrip = false;       // takes the white space after it
  size_t prefix_bytes = 0;   // of `content`, that a normalizer put before the token's own text
  bool marks_turn = false;   // no message may spell it, yet it decodes as text
  bool is_html = false;      // a tag of ordinary documents, which anyone may spell

  /// Whether text with this origin must not give the token.
  [[nodiscard]] bool is_banned_in(Origin origin) const;
};

/// Gemma 2 and 3 added HTML's common tags, and never saw them in pieces. This notes them, in a
/// vocabulary that has the set: elsewhere a lone <code> or <img> may well be a marker.
void find_html_tags(std::vector<AddedToken>& tokens);

/// Finds added tokens in a text.
class AddedTokenMatcher {
 public:
  /// Ordinary text, which may be empty, then the token that ends it unless the input does.
  struct Segment {
    TracedView gap;
    std::optional<int32_t> token;
  };

  AddedTokenMatcher() = default;
  /// No token may be empty. Throws `Error` if one is so long that matching would be slow.
  explicit AddedTokenMatcher(std::vector<AddedToken> tokens);

  /// Matches leftmost first, then longest. No token matches text in which it is banned.
  [[nodiscard]] std::vector<Segment> split(TracedView input) const;

 private:
  [[nodiscard]] const AddedToken* longest_at(TracedView input, size_t begin) const;

  std::vector<AddedToken> tokens_;  // sorted by content, so those with one prefix are a range
  std::bitset<256> first_bytes_;
};

}  // namespace cria::tokenizer
