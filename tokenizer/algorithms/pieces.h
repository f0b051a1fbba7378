#pragma once

// The entries of a vocabulary as sentencepiece describes them, which GGUF has taken over.

#include <span>
#include <string>
#include <string_view>

#include "tokenizer/algorithms/vocabulary.h"

namespace cria::tokenizer {

/// How sentencepiece spells a space.
inline constexpr std::string_view kSpaceMark = "\u2581";

enum class PieceKind { normal = 1, unknown, control, user_defined, unused, byte };

struct Piece {
  std::string_view text;  // valid UTF-8, unless it is unused
  float score = 0;
  PieceKind kind = PieceKind::normal;
};

/// `pieces` are by id.
Vocabulary pieces_of_kind(std::span<const Piece> pieces, PieceKind kind);

/// The text with a space for each mark.
std::string unmark_spaces(std::string_view text);

}  // namespace cria::tokenizer
