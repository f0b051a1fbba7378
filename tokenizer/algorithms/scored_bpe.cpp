#include "tokenizer/algorithms/scored_bpe.h"

#include <algorithm>
#include <string>
#include <utility>

#include "engine/base/utf8.h"

namespace cria::tokenizer {
namespace {

/// `symbols` are the normal pieces and the stand-ins.
std::vector<Bpe::Merge> merges_by_score(std::span<const Piece> pieces, const Vocabulary& symbols) {
  std::vector<float> scores;
  for (const Piece& piece : pieces) {
    if (piece.kind == PieceKind::normal) scores.push_back(piece.score);
  }
  std::ranges::sort(scores);

  std::vector<Bpe::Merge> merges;
  for (const auto& [name, id] : symbols) {
    if (id >= std::ssize(pieces)) continue;
    const auto& [text, score, kind] = pieces[id];
    const auto rank = static_cast<int32_t>(scores.end() - std::ranges::upper_bound(scores, score));
    for (size_t cut = 1; cut < text.size(); ++cut) {
      if (is_continuation(text[cut])) continue;
      const std::optional<int32_t> left = symbols.find(text.substr(0, cut));
      const std::optional<int32_t> right = left ? symbols.find(text.substr(cut)) : std::nullopt;
      if (right) merges.push_back({*left, *right, id, rank});
    }
  }
  return merges;
}

}  // namespace

ScoredBpe::ScoredBpe(std::span<const Piece> pieces, std::optional<int32_t> unknown,
                     bool byte_fallback)
    : unknown_(unknown),
      first_stand_in_(static_cast<int32_t>(pieces.size())),
      bpe_(build(pieces, byte_fallback)) {}

Bpe ScoredBpe::build(std::span<const Piece> pieces, bool byte_fallback) {
  Vocabulary symbols = pieces_of_kind(pieces, PieceKind::normal);
  const Vocabulary bytes = byte_fallback ? pieces_of_kind(pieces, PieceKind::byte) : Vocabulary();
  for (const Piece& piece : pieces) {
    if (piece.kind != PieceKind::normal) continue;
    require_short_piece(piece.text);
    for (std::string_view rest = piece.text; !rest.empty();) {
      const std::string_view character = rest.substr(0, scan_utf8(rest).size);
      rest.remove_prefix(character.size());
      if (symbols.contains(character)) continue;
      symbols.assign(character, first_stand_in_ + static_cast<int32_t>(spellings_.size()));
      spellings_.push_back(spell_in_bytes(character, bytes, unknown_));
    }
  }
  std::vector<Bpe::Merge> merges = merges_by_score(pieces, symbols);
  for (const auto& [name, id] : bytes) symbols.assign(name, id);
  return {std::move(symbols),
          std::move(merges),
          {.unknown = unknown_,
           .fuse_unknown = true,
           .byte_fallback = byte_fallback,
           .first_private_id = first_stand_in_}};
}

void ScoredBpe::operator()(const Words& words, const std::vector<bool>* banned,
                           std::vector<int32_t>& ids) const {
  if (spellings_.empty()) return bpe_.encode(words, banned, ids);
  std::vector<int32_t> merged;
  bpe_.encode(words, banned, merged);
  const size_t start = ids.size();
  for (const int32_t& symbol : merged) {
    const std::span<const int32_t> spelled =
        symbol < first_stand_in_ ? std::span(&symbol, 1) : spellings_[symbol - first_stand_in_];
    for (const int32_t id : spelled) {
      const bool fuses = id == unknown_ && ids.size() > start && ids.back() == id;
      if (!fuses) ids.push_back(id);
    }
  }
}

}  // namespace cria::tokenizer
