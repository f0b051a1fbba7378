#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/algorithms/marked_text.h"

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
  bool guarded = false;      // kept out of messages like a special token, but decoded as text

  /// Whether text with this mark must not give the token.
  [[nodiscard]] bool is_banned_in(Mark mark) const;
};

class AddedTokenMatcher {
 public:
  /// Ordinary text, which may be empty, then the token that ends it unless the input does.
  struct Segment {
    MarkedView gap;
    std::optional<int32_t> token;
  };

  AddedTokenMatcher() = default;
  /// No token may be empty. Throws `Error` if one is so long that matching would be slow.
  explicit AddedTokenMatcher(std::vector<AddedToken> tokens);

  /// Matches leftmost first, then longest. No token matches text in which it is banned.
  [[nodiscard]] std::vector<Segment> split(MarkedView input) const;

 private:
  [[nodiscard]] const AddedToken* longest_at(MarkedView input, size_t begin) const;

  std::vector<AddedToken> tokens_;  // sorted by content, so those with one prefix are a range
  std::bitset<256> first_bytes_;
};

}  // namespace cria::tokenizer
