#include "tokenizer/algorithms/pieces.h"

#include <algorithm>

#include "tokenizer/algorithms/bpe.h"
#include "tokenizer/errors.h"

namespace cria::tokenizer {

Vocabulary pieces_of_kind(std::span<const Piece> pieces, PieceKind kind) {
  Vocabulary vocabulary(std::ranges::count(pieces, kind, &Piece::kind));
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    if (pieces[id].kind == kind) vocabulary.assign(pieces[id].text, id);
  }
  return vocabulary;
}

void require_short_piece(std::string_view text) {
  if (text.size() > kLongestPiece) {
    throw_unsupported("a piece of over " + std::to_string(kLongestPiece) + " bytes");
  }
}

std::vector<int32_t> spell_in_bytes(std::string_view text, const Vocabulary& bytes,
                                    std::optional<int32_t> unknown) {
  std::vector<int32_t> ids;
  for (const char byte : text) {
    const auto found = bytes.find(byte_token(byte));
    if (!found) return unknown ? std::vector{*unknown} : std::vector<int32_t>();
    ids.push_back(*found);
  }
  return ids;
}

std::string unmark_spaces(std::string_view text) {
  std::string unmarked;
  for (size_t at = 0; (at = text.find(kSpaceMark)) != std::string_view::npos;) {
    unmarked.append(text.substr(0, at)) += ' ';
    text.remove_prefix(at + kSpaceMark.size());
  }
  return unmarked.append(text);
}

}  // namespace cria::tokenizer
