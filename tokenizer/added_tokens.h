#pragma once

#include <bitset>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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
};

class AddedTokenMatcher {
 public:
  /// Ordinary text, which may be empty, then the token that ends it unless the input does.
  struct Segment {
    std::string_view text;
    std::optional<int32_t> token;
  };

  AddedTokenMatcher() = default;
  /// No token may be empty.
  explicit AddedTokenMatcher(std::vector<AddedToken> tokens);

  /// Matches leftmost first, then longest.
  [[nodiscard]] std::vector<Segment> split(std::string_view text) const;

 private:
  [[nodiscard]] const AddedToken* longest_prefix_of(std::string_view text) const;

  std::vector<AddedToken> tokens_;  // sorted by content, so those with one prefix are a range
  std::bitset<256> first_bytes_;
};

}  // namespace cria::tokenizer
