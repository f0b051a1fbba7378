#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "tokenizer/algorithms/pieces.h"

namespace cria::tokenizer {

/// sentencepiece's `word` and `char` models, which cut a text by a fixed rule and look up each
/// part.
class UnitModel {
 public:
  enum class Unit { word, character };

  /// `pieces` are by id and distinct.
  UnitModel(Unit unit, std::span<const Piece> pieces, int32_t unknown, bool byte_fallback);

  /// Appends the ids of `text`, whose spaces are already marks. The ids that are true in `banned`,
  /// if it is given, are treated as missing from the vocabulary.
  void operator()(std::string_view text, const std::vector<bool>* banned,
                  std::vector<int32_t>& ids) const;

 private:
  [[nodiscard]] std::string_view first_unit(std::string_view text) const;

  Unit unit_;
  Vocabulary units_;
  Vocabulary bytes_;  // empty without byte fallback
  int32_t unknown_;
};

}  // namespace cria::tokenizer
