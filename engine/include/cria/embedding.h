#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cria/export.h"
#include "cria/request.h"
#include "cria/stream.h"

namespace cria {

/// Texts to turn into vectors. An unset field takes its value from `ModelInfo::embedding`.
/// docs/embeddings.md has the exact rules.
struct EmbeddingRequest {
  /// Texts, or ids, which are taken as they are.
  std::vector<TextOrTokens> input{};
  /// One of the model's own prompts, such as "query", to put before each text.
  std::optional<std::string> prompt_name{};
  /// The same, spelt out. An empty one turns the model's default prompt off.
  std::optional<std::string> prompt{};
  /// Keeps this many of each vector's first values, before it is normalised.
  std::optional<int> dimensions{};
  /// Scales each vector to a length of 1, so that a dot product is a cosine.
  std::optional<bool> normalize{};
  /// Cuts a text that is longer than the context, where the request would otherwise be refused.
  bool truncate = false;
  // As in `Request`.
  std::string cache_salt{};
  int priority = 0;
};

struct Embeddings {
  std::vector<std::vector<float>> vectors{};  ///< One for each input, in order.
  std::vector<int> truncated{};               ///< The indices of the inputs that were cut.
  std::int64_t prompt_tokens = 0;             ///< Of all inputs, as the model was given them.
  std::int64_t cached_tokens = 0;             ///< Of those, the ones that were not computed again.
};

/// A submitted `EmbeddingRequest`. As a `Stream` it can be waited for and cancelled, and has one
/// `Delta` for each input that is done, with only its `index` and `finish_reason`.
class CRIA_API EmbeddingStream : public Stream {
 public:
  /// Internal: these come from `Engine::submit_embedding`.
  using Stream::Stream;

  /// Waits for the end and hands over the vectors, or throws the request's `Error`, which is
  /// `cancelled` if any is missing for that reason. A second call gives nothing. It hides
  /// `Stream::result`, whose choices hold no vectors.
  Embeddings result();  // NOLINT(bugprone-derived-method-shadowing-base-method)
};

}  // namespace cria
