#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/algorithms/pieces.h"

namespace cria::tokenizer {

/// sentencepiece's unigram model (arXiv:1804.10959): of the ways to cut a text into pieces, it
/// takes the one whose scores have the highest sum.
class Unigram {
 public:
  /// `pieces` are by id and distinct. Throws `Error` if one is too long.
  Unigram(std::span<const Piece> pieces, int32_t unknown, bool byte_fallback);

  /// Appends the ids of `text`, whose spaces are already marks. The ids that are true in `banned`,
  /// if it is given, are treated as missing from the vocabulary.
  void operator()(std::string_view text, const std::vector<bool>* banned,
                  std::vector<int32_t>& ids) const;

 private:
  struct Entry {
    std::string text;
    int32_t id;
    float score;
  };

  /// The best way found to cut the text up to some byte, by its last piece.
  struct Path {
    float score = 0;
    int32_t id = 0;
    uint16_t piece_size = 0;  // 0 until there is one
  };

  /// By the byte at which each ends.
  [[nodiscard]] std::vector<Path> best_paths(std::string_view text,
                                             const std::vector<bool>* banned) const;

  std::vector<Entry> entries_;  // sorted by text, so those with one prefix are a range
  Vocabulary bytes_;            // empty without byte fallback
  int32_t unknown_;
  float unknown_score_;
};

}  // namespace cria::tokenizer
