#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tokenizer/algorithms/bpe.h"
#include "tokenizer/algorithms/pieces.h"

namespace cria::tokenizer {

/// sentencepiece's kind of BPE, which lists no merges: any two neighbours that together spell a
/// normal piece may join, and the piece with the highest score goes first.
class ScoredBpe {
 public:
  /// `pieces` are by id, and no score is NaN. Throws `Error` if a normal one is too long.
  ScoredBpe(std::span<const Piece> pieces, std::optional<int32_t> unknown, bool byte_fallback);

  /// As `Bpe::encode`. The words' spaces are already marks.
  void operator()(const Words& words, const std::vector<bool>* banned,
                  std::vector<int32_t>& ids) const;

 private:
  Bpe build(std::span<const Piece> pieces, bool byte_fallback);

  std::optional<int32_t> unknown_;
  // A piece may hold a character that is no piece itself. `Bpe` joins ids, so such a character gets
  // a stand-in id past the last piece. If it is still alone after merging, it is spelled out.
  int32_t first_stand_in_;
  std::vector<std::vector<int32_t>> spellings_;  // of each stand-in
  Bpe bpe_;
};

}  // namespace cria::tokenizer
