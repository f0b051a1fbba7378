#include "tokenizer/algorithms/unit_model.h"

#include <optional>

#include "engine/base/utf8.h"

namespace cria::tokenizer {

UnitModel::UnitModel(Unit unit, std::span<const Piece> pieces, int32_t unknown, bool byte_fallback)
    : unit_(unit),
      units_(pieces.size()),
      bytes_(byte_fallback ? pieces_of_kind(pieces, PieceKind::byte) : Vocabulary()),
      unknown_(unknown) {
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    const auto& [text, score, kind] = pieces[id];
    if (kind == PieceKind::normal || kind == PieceKind::user_defined) units_.assign(text, id);
  }
}

std::string_view UnitModel::first_unit(std::string_view text) const {
  return text.substr(0, unit_ == Unit::word ? text.find(kSpaceMark, 1) : scan_utf8(text).size);
}

void UnitModel::operator()(std::string_view text, const std::vector<bool>* banned,
                           std::vector<int32_t>& ids) const {
  const auto is_banned = [&](int32_t id) { return banned != nullptr && (*banned)[id]; };
  const size_t start = ids.size();
  while (!text.empty()) {
    const std::string_view unit = first_unit(text);
    text.remove_prefix(unit.size());
    if (const std::optional<int32_t> id = units_.find(unit); id && !is_banned(*id)) {
      ids.push_back(*id);
      continue;
    }
    for (const int32_t spelled : spell_in_bytes(unit, bytes_, unknown_)) {
      const int32_t id = is_banned(spelled) ? unknown_ : spelled;
      const bool fuses = id == unknown_ && ids.size() > start && ids.back() == id;
      if (!fuses) ids.push_back(id);
    }
  }
}

}  // namespace cria::tokenizer
