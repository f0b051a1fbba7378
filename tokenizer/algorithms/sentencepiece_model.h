#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

#include "tokenizer/readers/sentencepiece_file.h"

namespace cria::tokenizer {

inline constexpr std::string_view kSpaceMark = "\u2581";

/// Appends the ids that sentencepiece gives `text`, other than those that are true in `banned`, if
/// it is given. Without `prefix`, it leaves out the space that the model may put before a text.
using SentencePieceModel =
    std::function<void(std::string_view text, bool prefix, const std::vector<bool>* banned,
                       std::vector<int32_t>& ids)>;

/// `added` is by id: the pieces that are found in the text before it gets here. Throws LoadError.
SentencePieceModel open_sentencepiece(const SentencePieceFile& file,
                                      const std::vector<bool>& added);

}  // namespace cria::tokenizer
