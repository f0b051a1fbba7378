#pragma once

// Filling in the middle: a request's prompt and suffix, between the markers that its model knows.

#include <cstddef>
#include <optional>
#include <vector>

#include "cria/request.h"
#include "engine/request/job.h"

namespace cria {

/// A prompt is `prefix`, the text before the gap, `suffix`, the text after it, and `middle`.
struct InfillMarkers {
  Token prefix = 0;
  Token suffix = 0;
  /// Without one the suffix goes first, and the output carries on from the text before the gap.
  std::optional<Token> middle;
  /// Each ends a middle. The markers above are among them.
  std::vector<Token> endings;
};

/// Unset if the vocabulary has none. It reads every token, so call it once for a model.
std::optional<InfillMarkers> find_infill_markers(const tokenizer::Tokenizer& tokenizer,
                                                 int vocab_size);

/// An empty suffix is none, since clients send one with every request.
inline bool fills_in(const Request& request) { return request.suffix && !request.suffix->empty(); }

/// The prompt of a request that `fills_in`, without BOS, and cut to `room` tokens.
std::vector<Token> infill_tokens(const Request& request, const JobContext& context, ptrdiff_t room);

}  // namespace cria
