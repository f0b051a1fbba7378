#include "tokenizer/algorithms/sentencepiece_model.h"

#include <sentencepiece_processor.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <new>
#include <utility>

#include "engine/base/quote.h"
#include "tokenizer/algorithms/added_tokens.h"
#include "tokenizer/algorithms/bpe.h"
#include "tokenizer/algorithms/scored_bpe.h"
#include "tokenizer/errors.h"
#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

using Processor = sentencepiece::SentencePieceProcessor;

std::shared_ptr<const Processor> load_processor(std::string_view model) {
  auto processor = std::make_shared<Processor>();
  try {
    if (processor->LoadFromSerializedProto(model).ok()) return processor;
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    // The library reports through its status, but the trie that it builds throws.
    throw_damaged("sentencepiece cannot load the model: " + quote(error.what()));
  }
  throw_damaged("not a sentencepiece model, or a truncated or damaged one");
}

/// The same serialized model, except that it puts no space before a text.
std::string without_dummy_prefix(std::string_view model) {
  // Protobuf merges a message that is given twice, so this sets one field of the normalizer.
  return std::string(model) + std::string{0x1A, 2, 0x18, 0};
}

/// Runs any model, through the library.
struct LibraryModel {
  std::shared_ptr<const Processor> with_prefix;
  std::shared_ptr<const Processor> without_prefix;

  void operator()(std::string_view text, bool prefix, const std::vector<bool>* banned,
                  std::vector<int32_t>& ids) const {
    std::vector<int> found;
    const auto status = (prefix ? with_prefix : without_prefix)->Encode(text, &found);
    if (!status.ok()) throw Error(ErrorCode::internal, "sentencepiece: " + status.ToString());
    for (const int id : found) {
      if (banned != nullptr && (*banned)[id] && !with_prefix->IsUnknown(id)) {
        spell_out(with_prefix->IdToPiece(id), *banned, ids);
      } else {
        ids.push_back(id);
      }
    }
  }

  /// Encodes a banned piece character by character, since the library cannot be told to avoid one.
  void spell_out(std::string_view piece, const std::vector<bool>& banned,
                 std::vector<int32_t>& ids) const {
    const Processor& processor = *with_prefix;
    const auto id_of = [&](std::string_view name) {
      const int id = processor.PieceToId(name);
      return banned[id] ? processor.unk_id() : id;
    };
    while (!piece.empty()) {
      const std::string_view character = piece.substr(0, scan_utf8(piece).size);
      piece.remove_prefix(character.size());
      const int id = id_of(character);
      if (processor.IsUnknown(id) && processor.IsByte(id_of(byte_token(character[0])))) {
        for (const char byte : character) ids.push_back(id_of(byte_token(byte)));
      } else {
        ids.push_back(id);
      }
    }
  }
};

/// Runs a BPE model, such as Llama 2's, on cria's own `Bpe`. The library queues all of a text's
/// merges in one heap, which is several times slower, and more so the longer the text.
struct MergingModel {
  AddedTokenMatcher user_defined;
  ScoredBpe bpe;
  bool add_dummy_prefix;

  void operator()(std::string_view text, bool prefix, const std::vector<bool>* banned,
                  std::vector<int32_t>& ids) const {
    std::string marked(prefix && add_dummy_prefix ? kSpaceMark : "");
    append_marking_spaces(text, kSpaceMark, marked);
    for (const auto& [gap, token] : user_defined.split({marked})) {
      bpe(pre_tokenize({}, gap.text, false), banned, ids);
      if (token) ids.push_back(*token);
    }
  }
};

/// Whether `MergingModel` gives the library's ids.
bool is_plain_merging(const SentencePieceSpec& spec) {
  if (!spec.is_bpe || !spec.only_marks_spaces) return false;
  return std::ranges::all_of(spec.pieces, [&](const Piece& piece) {
    if (piece.kind != PieceKind::normal) return piece.kind != PieceKind::unused;
    return piece.text.size() <= ScoredBpe::kLongestPiece && !std::isnan(piece.score);
  });
}

}  // namespace

SentencePieceModel open_sentencepiece(const SentencePieceSpec& spec,
                                      const std::vector<bool>& added) {
  // Loading is also the library's check that the pieces are distinct and include the unknown one.
  auto processor = load_processor(spec.serialized);
  if (!is_plain_merging(spec)) {
    return LibraryModel{std::move(processor),
                        load_processor(without_dummy_prefix(spec.serialized))};
  }

  std::vector<AddedToken> user_defined;
  for (const auto& [text, id] : pieces_of_kind(spec.pieces, PieceKind::user_defined)) {
    // The caller has already taken added tokens out of the text, wherever they are allowed.
    if (!added[id]) user_defined.push_back({text, id});
  }
  return MergingModel{AddedTokenMatcher(std::move(user_defined)),
                      ScoredBpe(spec.pieces, processor->unk_id(), spec.byte_fallback),
                      spec.add_dummy_prefix};
}

}  // namespace cria::tokenizer
