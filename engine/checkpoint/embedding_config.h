#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "cria/info.h"
#include "engine/checkpoint/config_values.h"

namespace cria {

inline constexpr const char* kLastTokenPooling = "last";
inline constexpr const char* kMeanPooling = "mean";

/// How an embedding model turns a text into tokens, and their hidden states into a vector.
struct EmbeddingConfig {
  EmbeddingInfo defaults;  ///< `dimensions` is 0 from a source that does not shorten them.
  int hidden_size = 0;     ///< Sources leave this to `read_checkpoint`.
  int max_tokens = kMaxContext;
  bool pools_prompt = true;  ///< Whether a mean counts the prompt's tokens.
  TruncationSide truncation_side = TruncationSide::right;
  /// If it is set, a text is a user's turn, which the chat template renders with these variables.
  std::optional<std::string> chat_template_kwargs;

  [[nodiscard]] bool takes_mean() const { return defaults.pooling == kMeanPooling; }
};

/// From the files that sentence-transformers saves beside a checkpoint; nothing if they do not make
/// it an embedding model. Refuses whatever would change a vector and is not built.
std::optional<EmbeddingConfig> read_sentence_transformer(const std::filesystem::path& folder);

}  // namespace cria
