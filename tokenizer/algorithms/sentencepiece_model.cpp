#include "tokenizer/algorithms/sentencepiece_model.h"

#include <algorithm>
#include <map>
#include <utility>

#include "engine/base/utf8.h"
#include "tokenizer/algorithms/added_tokens.h"
#include "tokenizer/algorithms/character_map.h"
#include "tokenizer/algorithms/scored_bpe.h"
#include "tokenizer/algorithms/unigram.h"
#include "tokenizer/algorithms/unit_model.h"

namespace cria::tokenizer {
namespace {

/// A text as it is being normalized.
class MarkedText {
 public:
  MarkedText(const SentencePieceSpaces& spaces, bool prefix)
      : space_(spaces.escape ? kSpaceMark : " "),
        removes_extra_(spaces.remove_extra),
        text_(prefix && spaces.add_dummy_prefix ? space_ : "") {}

  /// Spaces inside `unit`, which is a rule's replacement or a user-defined piece, are never extra.
  void append(std::string_view unit) {
    while (removes_extra_ && follows_space_ && unit.starts_with(' ')) unit.remove_prefix(1);
    if (unit.empty()) return;
    append_marking_spaces(unit, space_, text_);
    follows_space_ = unit.ends_with(' ');
  }

  std::string finish() {
    while (removes_extra_ && text_.ends_with(space_)) text_.resize(text_.size() - space_.size());
    return std::move(text_);
  }

 private:
  std::string_view space_;
  bool removes_extra_;
  bool follows_space_ = true;
  std::string text_;
};

/// Applies the model's rules to all but its user-defined pieces, and marks the spaces.
struct PieceNormalizer {
  SentencePieceSpaces spaces;
  CharacterMap rules;
  AddedTokenMatcher user_defined;
  std::map<int32_t, std::string> user_defined_texts;

  std::string operator()(std::string_view text, bool prefix) const {
    MarkedText marked(spaces, prefix);
    if (rules.empty() && !spaces.remove_extra) {
      marked.append(text);
      return marked.finish();
    }
    for (const auto& [gap, token] : user_defined.split({text})) {
      for (std::string_view rest = gap.text; !rest.empty();) {
        const CharacterMap::Rule rule = rules.rule_at(rest);
        marked.append(rule.replacement);
        rest.remove_prefix(rule.size);
      }
      if (token) marked.append(user_defined_texts.at(*token));
    }
    return marked.finish();
  }
};

bool is_unused_merge(const Piece& piece) {
  return piece.kind == PieceKind::unused && scan_utf8(piece.text).size < piece.text.size();
}

std::vector<Piece> with_unused_as_normal(std::vector<Piece> pieces) {
  for (Piece& piece : pieces) {
    if (is_unused_merge(piece)) piece.kind = PieceKind::normal;
  }
  return pieces;
}

/// A BPE model. An unused piece merges as a normal one does, and is taken apart again if it ends up
/// in no longer piece.
class MergingModel {
 public:
  explicit MergingModel(const SentencePieceSpec& spec)
      : bpe_(with_unused_as_normal(spec.pieces), spec.unknown, spec.byte_fallback),
        piece_count_(spec.pieces.size()) {
    for (int32_t id = 0; id < std::ssize(spec.pieces); ++id) {
      if (is_unused_merge(spec.pieces[id])) unused_[id] = spec.pieces[id].text;
    }
  }

  void operator()(std::string_view text, const std::vector<bool>* banned,
                  std::vector<int32_t>& ids) const {
    const Words word = pre_tokenize({}, text, false);
    if (unused_.empty()) return bpe_(word, banned, ids);
    std::vector<int32_t> merged;
    bpe_(word, banned, merged);
    for (const int32_t id : merged) {
      if (!unused_.contains(id)) {
        ids.push_back(id);
        continue;
      }
      // Without the piece, its text merges as far as the two halves that made it.
      std::vector<bool> also_banned = banned != nullptr ? *banned : std::vector<bool>(piece_count_);
      also_banned[id] = true;
      (*this)(unused_.at(id), &also_banned, ids);
    }
  }

 private:
  ScoredBpe bpe_;
  size_t piece_count_;
  std::map<int32_t, std::string> unused_;  // of several characters
};

/// Takes the user-defined pieces out of a text whole, and gives the rest to `encode`.
auto between_pieces(AddedTokenMatcher user_defined, auto encode) {
  return [user_defined = std::move(user_defined), encode = std::move(encode)](
             std::string_view text, const std::vector<bool>* banned, std::vector<int32_t>& ids) {
    for (const auto& [gap, token] : user_defined.split({text})) {
      encode(gap.text, banned, ids);
      if (token) ids.push_back(*token);
    }
  };
}

SentencePieceModel after_normalizing(PieceNormalizer normalizer, auto encode) {
  return [normalizer = std::move(normalizer), encode = std::move(encode)](
             std::string_view text, bool prefix, const std::vector<bool>* banned,
             std::vector<int32_t>& ids) { encode(normalizer(text, prefix), banned, ids); };
}

}  // namespace

SentencePieceModel open_sentencepiece(const SentencePieceSpec& spec,
                                      const std::vector<bool>& added) {
  PieceNormalizer normalizer{spec.spaces, CharacterMap(spec.character_map)};
  std::vector<AddedToken> user_defined;
  for (const auto& [text, id] : pieces_of_kind(spec.pieces, PieceKind::user_defined)) {
    // The caller has already taken added tokens out of the text, wherever they are allowed.
    if (added[id]) continue;
    user_defined.push_back({text, id});
    normalizer.user_defined_texts[id] = text;
  }
  normalizer.user_defined = AddedTokenMatcher(std::move(user_defined));

  const auto by = [&](UnitModel::Unit unit) {
    return UnitModel(unit, spec.pieces, spec.unknown, spec.byte_fallback);
  };
  switch (spec.type) {
    case SentencePieceType::bpe:
      return after_normalizing(normalizer,
                               between_pieces(normalizer.user_defined, MergingModel(spec)));
    case SentencePieceType::character:
      return after_normalizing(
          normalizer, between_pieces(normalizer.user_defined, by(UnitModel::Unit::character)));
    case SentencePieceType::word:
      return after_normalizing(std::move(normalizer), by(UnitModel::Unit::word));
    case SentencePieceType::unigram:
      break;
  }
  return after_normalizing(std::move(normalizer),
                           Unigram(spec.pieces, spec.unknown, spec.byte_fallback));
}

}  // namespace cria::tokenizer
