#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "tokenizer/pre_tokenizers.h"

namespace cria::tokenizer {

struct TokenHash {
  using is_transparent = void;
  size_t operator()(std::string_view token) const { return std::hash<std::string_view>{}(token); }
};

using Vocabulary = std::unordered_map<std::string, int32_t, TokenHash, std::equal_to<>>;

/// Byte-pair encoding over the characters of a vocabulary, whatever they stand for.
class Bpe {
 public:
  struct Merge {
    int32_t left;
    int32_t right;
    int32_t result;
  };

  struct Options {
    std::optional<int32_t> unknown;  // for characters outside the vocabulary; unset drops them
    bool fuse_unknown = false;       // one such token for a whole run
    bool ignore_merges = false;      // a word that is in the vocabulary is not taken apart
  };

  /// Earlier merges apply first.
  Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, Options options);

  /// Appends the tokens of each word, in O(n log n) for n characters.
  void encode(const Words& words, std::vector<int32_t>& ids) const;

 private:
  class WordMerger;

  static constexpr int32_t kNone = -1;

  [[nodiscard]] int32_t id_of(char32_t character) const;
  /// The slot of `ranks_` that holds this pair's merge, or else the free one where it would go.
  [[nodiscard]] size_t slot_of(int32_t left, int32_t right) const;

  Options options_;
  std::vector<Merge> merges_;           // by rank
  std::vector<int32_t> ranks_;          // open addressing; a power of two, at most a quarter full
  std::vector<int32_t> character_ids_;  // by code point
  Vocabulary whole_words_;              // empty without ignore_merges
};

}  // namespace cria::tokenizer
