#include "tokenizer/algorithms/pieces.h"

#include <algorithm>

namespace cria::tokenizer {

Vocabulary pieces_of_kind(std::span<const Piece> pieces, PieceKind kind) {
  Vocabulary vocabulary(std::ranges::count(pieces, kind, &Piece::kind));
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    if (pieces[id].kind == kind) vocabulary.assign(pieces[id].text, id);
  }
  return vocabulary;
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
