#include "tokenizer/algorithms/unigram.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/base/utf8.h"

namespace cria::tokenizer {
namespace {

// sentencepiece's scores for a character that no piece covers, below the lowest of a normal piece,
// and for each byte of a user-defined piece after its first.
constexpr float kUnknownPenalty = 10;
constexpr float kUserDefinedBonus = 0.1F;
// Sums are floats, as in sentencepiece, whose rounding settles ties. Like it, we start again from 0
// once a sum is larger than this.
constexpr float kLargestSum = 100'000;

}  // namespace

Unigram::Unigram(std::span<const Piece> pieces, int32_t unknown, bool byte_fallback)
    : bytes_(byte_fallback ? pieces_of_kind(pieces, PieceKind::byte) : Vocabulary()),
      unknown_(unknown) {
  float lowest = std::numeric_limits<float>::max();
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    const auto& [text, score, kind] = pieces[id];
    if (kind != PieceKind::normal && kind != PieceKind::user_defined) continue;
    require_short_piece(text);
    const float bonus = kUserDefinedBonus * static_cast<float>(text.size() - 1);
    entries_.push_back({std::string(text), id, kind == PieceKind::normal ? score : bonus});
    if (kind == PieceKind::normal) lowest = std::min(lowest, score);
  }
  unknown_score_ = lowest - kUnknownPenalty;
  std::ranges::sort(entries_, {}, &Entry::text);
}

std::vector<Unigram::Path> Unigram::best_paths(std::string_view text,
                                               const std::vector<bool>* banned) const {
  std::vector<Path> best(text.size() + 1);
  for (size_t start = 0; start < text.size();) {
    if (const float sum = best[start].score; std::fabs(sum) > kLargestSum) {
      const size_t reach = std::min(best.size(), start + kLongestPiece);
      for (size_t end = start; end < reach; ++end) best[end].score -= sum;
    }
    const auto offer = [&](size_t size, int32_t id, float score) {
      const Path path{best[start].score + score, id, static_cast<uint16_t>(size)};
      Path& known = best[start + size];
      if (known.piece_size == 0 || path.score > known.score) known = path;
    };
    const std::string_view rest = text.substr(start);
    const size_t character_size = scan_utf8(rest).size;
    bool is_known = false;
    std::span<const Entry> longer = entries_;  // those that go on from the bytes read so far
    for (size_t read = 0; read < rest.size() && !longer.empty(); ++read) {
      const auto byte_of = [&](const Entry& entry) { return uint8_t(entry.text[read]); };
      longer = std::ranges::equal_range(longer, uint8_t(rest[read]), {}, byte_of);
      if (longer.empty() || longer.front().text.size() > read + 1) continue;
      const Entry& found = longer.front();
      longer = longer.subspan(1);
      if (banned != nullptr && (*banned)[found.id]) continue;
      offer(found.text.size(), found.id, found.score);
      is_known = is_known || found.text.size() == character_size;
    }
    if (!is_known) offer(character_size, unknown_, unknown_score_);
    start += character_size;
  }
  return best;
}

void Unigram::operator()(std::string_view text, const std::vector<bool>* banned,
                         std::vector<int32_t>& ids) const {
  const std::vector<Path> best = best_paths(text, banned);
  std::vector<int32_t> backwards;
  const auto add = [&](int32_t id) {
    const bool fuses = id == unknown_ && !backwards.empty() && backwards.back() == id;
    if (!fuses) backwards.push_back(id);
  };
  for (size_t end = text.size(); end > 0; end -= best[end].piece_size) {
    const Path& last = best[end];
    if (last.id != unknown_) {
      add(last.id);
      continue;
    }
    const std::string_view character = text.substr(end - last.piece_size, last.piece_size);
    std::vector<int32_t> spelled = spell_in_bytes(character, bytes_, unknown_);
    std::ranges::reverse(spelled);
    for (const int32_t id : spelled) add(banned != nullptr && (*banned)[id] ? unknown_ : id);
  }
  ids.insert(ids.end(), backwards.rbegin(), backwards.rend());
}

}  // namespace cria::tokenizer
