#pragma once

// The entries of a vocabulary as sentencepiece describes them, which GGUF has taken over.

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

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

/// Finding a piece's merges is quadratic in its length.
inline constexpr size_t kLongestPiece = 512;

/// Throws `Error` for a longer one.
void require_short_piece(std::string_view text);

/// The ids for a text that is no piece: those of its bytes if `bytes` has them all, else `unknown`.
std::vector<int32_t> spell_in_bytes(std::string_view text, const Vocabulary& bytes,
                                    std::optional<int32_t> unknown);

/// The text with a space for each mark.
std::string unmark_spaces(std::string_view text);

}  // namespace cria::tokenizer
