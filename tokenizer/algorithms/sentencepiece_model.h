#pragma once

// sentencepiece's models. Its library is not linked: its releases share one soname but not one ABI,
// so the copy in a host program could take the place of ours.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/algorithms/pieces.h"

namespace cria::tokenizer {

/// The file's `model_type`, with its numbers.
enum class SentencePieceType { unigram = 1, bpe, word, character };

/// What a sentencepiece model's normalizer does with spaces.
struct SentencePieceSpaces {
  bool add_dummy_prefix = true;  // puts one before the text
  bool remove_extra = true;      // drops those at either end, and all but one of a run
  bool escape = true;            // spells them as marks
};

/// A sentencepiece model's vocabulary and settings. Its views point into the serialized model.
struct SentencePieceSpec {
  std::vector<Piece> pieces;  // by id; distinct, and no score is NaN
  int32_t unknown = 0;
  std::string bos_piece = "<s>";
  std::string eos_piece = "</s>";
  SentencePieceType type = SentencePieceType::unigram;
  bool byte_fallback = false;
  std::string_view character_map;
  SentencePieceSpaces spaces;
};

/// Appends the ids that sentencepiece gives `text`, other than those that are true in `banned`, if
/// it is given. Without `prefix`, it leaves out the space that the model may put before a text.
using SentencePieceModel =
    std::function<void(std::string_view text, bool prefix, const std::vector<bool>* banned,
                       std::vector<int32_t>& ids)>;

/// `added` is by id: whether a piece is an added token, which the caller finds in the text itself.
SentencePieceModel open_sentencepiece(const SentencePieceSpec& spec,
                                      const std::vector<bool>& added);

}  // namespace cria::tokenizer
