#include "tools/server/defaults.h"

namespace cria::server {
namespace {

struct SamplingDefaults {
  double temperature;
  int top_k;
  double top_p;
};

void fill_unset(Request& request, const SamplingOptions& stated, const SamplingDefaults& defaults) {
  // Beam search draws nothing, and refuses these options.
  if (request.num_beams > 1) return;
  SamplingOptions& asked = request.sampling;
  if (!asked.temperature && !stated.temperature) asked.temperature = defaults.temperature;
  if (!asked.top_k && !stated.top_k) asked.top_k = defaults.top_k;
  if (!asked.top_p && !stated.top_p) asked.top_p = defaults.top_p;
}

}  // namespace

// As `DefaultOptions` in Ollama's api/types.go, whose penalties are off.
void apply_ollama_defaults(Request& request, const ModelInfo& model) {
  fill_unset(request, model.sampling, {.temperature = 0.8, .top_k = 40, .top_p = 0.9});
}

void apply_openai_defaults(Request& request, const ModelInfo& model) {
  fill_unset(request, model.sampling, {.temperature = 1, .top_k = 0, .top_p = 1});
}

void apply_completion_length(Request& request, const ModelInfo& model) {
  constexpr int kCompletionTokens = 16;
  // These options are cria's own, and a limit of 16 tokens would defeat them.
  const bool has_own_ending = request.ignore_eos || request.min_tokens > 0 || request.json_schema ||
                              request.regex || request.grammar;
  if (request.max_tokens || model.has_max_tokens || has_own_ending) return;
  request.max_tokens = kCompletionTokens;
}

}  // namespace cria::server
