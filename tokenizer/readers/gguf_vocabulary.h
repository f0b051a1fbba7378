#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "engine/base/gguf.h"
#include "tokenizer/algorithms/pieces.h"

namespace cria::tokenizer {

inline constexpr std::string_view kGgufTokens = "tokenizer.ggml.tokens";

/// A GGUF file's tokens, whichever algorithm uses them. Its views point into the file.
struct GgufVocabulary {
  /// By id. Every marker is `control` or `unknown`, even if the file does not say so, and an id
  /// that only pads the list is `unused`, as is a token that is not UTF-8.
  std::vector<Piece> pieces;
  std::vector<int32_t> not_utf8;              ///< These can be decoded, though no text gives one.
  std::map<std::string_view, int32_t> roles;  ///< By transformers' names, such as "bos_token".
  std::vector<int32_t> stops;                 ///< In order.

  [[nodiscard]] std::optional<int32_t> with_role(std::string_view role) const;
};

inline bool is_special_kind(PieceKind kind) {
  return kind == PieceKind::control || kind == PieceKind::unknown;
}

GgufVocabulary read_gguf_vocabulary(const GgufFile& file);

}  // namespace cria::tokenizer
