#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/algorithms/pre_tokenizers.h"
#include "tokenizer/algorithms/vocabulary.h"

namespace cria::tokenizer {

/// The name of the token that stands for one byte, such as <0x0A>. With `byte_fallback`, these
/// spell the characters that the vocabulary lacks.
std::string byte_token(unsigned char byte);

/// The byte that such a token names. Any other token stands for itself.
std::string from_byte_token(std::string_view token);

/// Byte-pair encoding over the characters of a vocabulary, whatever they stand for.
class Bpe {
 public:
  struct Merge {
    int32_t left;
    int32_t right;
    int32_t result;
    int32_t rank;  // lower ones apply first; among equals, the leftmost
  };

  struct Options {
    std::optional<int32_t> unknown;  // for characters outside the vocabulary; unset drops them
    bool fuse_unknown = false;       // one such token for a whole run
    bool ignore_merges = false;      // a word that is in the vocabulary is not taken apart
    bool byte_fallback = false;      // <0xNN> tokens, if there are any, come before `unknown`
    // The caller's own symbols start here. A ban on such an id is for the added token that has it.
    int32_t first_private_id = INT32_MAX;
  };

  Bpe(Vocabulary vocabulary, std::vector<Merge> merges, Options options);

  /// Appends the tokens of each word. The ids that are true in `banned`, if given, are treated as
  /// missing from the vocabulary. Those past its end are allowed.
  void encode(const Words& words, const std::vector<bool>* banned, std::vector<int32_t>& ids) const;

 private:
  class WordMerger;

  static constexpr int32_t kNone = -1;

  /// The first and last characters of a token.
  struct Ends {
    char32_t first = 0;
    char32_t last = 0;
  };

  [[nodiscard]] int32_t id_of(char32_t character) const;
  /// The bucket of `merge_table_` that holds this pair's merge, or else the free one where it would
  /// go.
  [[nodiscard]] size_t bucket_of(int32_t left, int32_t right) const;
  /// The bit of `mergeable_` for the two characters that meet between these tokens.
  [[nodiscard]] size_t boundary_of(int32_t left, int32_t right) const;

  Options options_;
  std::vector<Merge> merges_;
  std::vector<int32_t> merge_table_;    // a hash table of indices into `merges_`, probed linearly
  std::vector<int32_t> character_ids_;  // by code point
  std::array<int32_t, 256> byte_ids_{};
  std::vector<Ends> ends_;  // by id
  // A bit for each hash of two adjacent characters. Where it is clear, no merge joins them, so a
  // long word can be cut there and its parts merged apart.
  std::vector<bool> mergeable_;
  Vocabulary whole_words_;  // empty without ignore_merges
};

}  // namespace cria::tokenizer
