#pragma once

#include <string_view>

#include "tokenizer/algorithms/sentencepiece_model.h"

namespace cria::tokenizer {

/// Reads the parts of a tokenizer.model, a protobuf message, that cria needs. The result points
/// into `contents`.
SentencePieceSpec parse_sentencepiece_file(std::string_view contents);

}  // namespace cria::tokenizer
