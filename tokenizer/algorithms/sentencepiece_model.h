#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/algorithms/pieces.h"

namespace cria::tokenizer {

/// A sentencepiece model's vocabulary and settings. Its views point into the serialized model.
struct SentencePieceSpec {
  std::string_view serialized;  // the protobuf, up to the end of the normalizer's settings
  std::vector<Piece> pieces;    // by id
  std::string bos_piece = "<s>";
  std::string eos_piece = "</s>";
  bool is_bpe = false;
  bool byte_fallback = false;
  bool add_dummy_prefix = true;
  bool only_marks_spaces = true;  // whether normalizing does no more than turn spaces into ▁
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
