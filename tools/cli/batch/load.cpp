#include "tools/cli/batch/load.h"

#include <algorithm>

#include "cria/result.h"

namespace cria::cli {

Load& Load::operator+=(const Load& other) {
  return *this = {lines + other.lines, text_bytes + other.text_bytes, choices + other.choices,
                  worst_bytes + other.worst_bytes};
}

Load& Load::operator-=(const Load& other) {
  return *this = {lines - other.lines, text_bytes - other.text_bytes, choices - other.choices,
                  worst_bytes - other.worst_bytes};
}

bool Load::has_room(int max_batch) const {
  // Enough to keep the engine full behind one slow line.
  constexpr std::size_t kMostLines = 4096;
  constexpr std::size_t kMostTextBytes = std::size_t{32} << 20;
  constexpr std::size_t kMostWorstBytes = std::size_t{512} << 20;
  constexpr std::size_t kLeastBatches = 2;
  return lines < kMostLines && text_bytes < kMostTextBytes &&
         (worst_bytes < kMostWorstBytes || choices < kLeastBatches * max_batch);
}

Load load_of(const Request& request, std::size_t text_bytes, int max_context) {
  // Rough, and on the high side.
  constexpr std::size_t kBytesForChoice = 2048;
  constexpr std::size_t kBytesForToken = 32;

  const bool scores = !request.continuations.empty();
  const std::size_t alternatives = request.logprobs.value_or(0);
  // Reasoning costs what text does. Logprobs cost as much again, and so do the shortest calls.
  const std::size_t parts =
      1 + (scores || request.logprobs ? 1 : 0) + (request.tools.empty() ? 0 : 1);
  const std::size_t token_bytes = parts * kBytesForToken + alternatives * sizeof(TokenLogprob);
  const std::size_t context = max_context;
  const std::size_t choices =
      scores ? request.continuations.size() : std::max(request.n, request.num_beams);
  const std::size_t most_generated =
      std::min<std::size_t>(request.max_tokens.value_or(max_context), context);
  // A token takes a byte of its line at least, unless a chat template has written it.
  std::size_t tokens = scores ? std::min(text_bytes, choices * context) : choices * most_generated;
  if (request.echo) tokens += request.messages.empty() ? std::min(text_bytes, context) : context;
  const std::size_t worst_bytes = choices * kBytesForChoice + tokens * token_bytes;
  return {.lines = 1, .text_bytes = text_bytes, .choices = choices, .worst_bytes = worst_bytes};
}

}  // namespace cria::cli
