// The user's own checkpoint beside the reference, on a short prompt.

#include <algorithm>
#include <cmath>

#include "engine/backend/choose_dtype.h"
#include "engine/checkpoint/source.h"
#include "tools/bench/clock.h"
#include "tools/bench/prose.h"
#include "tools/check/fitting.h"
#include "tools/check/reference.h"

namespace cria::check {
namespace {

constexpr int kModelTokens = 12;
constexpr double kModelSeconds = 15;

std::vector<double> logprobs_of(const std::vector<float>& logits) {
  const double peak = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - peak);
  std::vector<double> logprobs(logits.begin(), logits.end());
  for (double& one : logprobs) one -= peak + std::log(total);
  return logprobs;
}

/// Kullback-Leibler, in nats. Unlike the error in the logits, its size means the same in any model.
double mean_divergence(const BothLogits& logits) {
  double total = 0;
  for (size_t row = 0; row < logits.device.size(); ++row) {
    const std::vector<double> found = logprobs_of(logits.device[row]);
    const std::vector<double> expected = logprobs_of(logits.reference[row]);
    for (size_t i = 0; i < found.size(); ++i) {
      total += std::exp(expected[i]) * (expected[i] - found[i]);
    }
  }
  return total / static_cast<double>(logits.device.size());
}

}  // namespace

Finding check_model(const Context& context) {
  const Options& options = context.options;
  const std::unique_ptr<Source> source = open_source(options.model);
  const Checkpoint checkpoint =
      read_checkpoint(*source, options.engine.quantize, options.engine.max_context);
  const BackendOptions settings{.dtype = choose_dtype(checkpoint.model, options.engine.dtype),
                                .eight_bit_cache = options.engine.kv_dtype == "int8",
                                .kv_tokens = kPageTokens,
                                .memory_budget = options.engine.memory_budget,
                                .reproducible = options.engine.reproducible,
                                .offload = options.engine.offload};
  std::vector<int32_t> tokens = source->text_model({}).tokenizer->encode(bench::kPromptText, true);
  tokens.resize(kModelTokens);
  for (int32_t& token : tokens) token %= checkpoint.model.vocab_size();
  // A prompt, then a decode step.
  std::vector<Step> steps(2);
  add_piece(steps[0], tokens, {0}, 0, kModelTokens - 1, kModelTokens);
  add_piece(steps[1], tokens, {0}, kModelTokens - 1, kModelTokens, 1);

  BothLogits logits;
  const std::vector<Candidate> candidates = candidates_from(checkpoint, options.model_name);
  const Candidate compared = climb(candidates, kModelSeconds, [&](const Candidate& candidate) {
    const bench::Clock::time_point start = bench::Clock::now();
    logits = run_on_both(context, candidate.make(), settings, steps);
    return bench::seconds_since(start);
  });

  // Models differ widely in how they take rounding, so this is far above what has been measured.
  // A wrong kernel gives whole nats.
  const double limit =
      rounds_inputs(context, checkpoint.model, settings.dtype) || settings.eight_bit_cache ? 2e-2
                                                                                           : 1e-4;
  const double divergence = mean_divergence(logits);
  const std::string detail =
      fmt::format("{} ({}): the odds after {} tokens are {:.1e} nats from {}; the limit is {:.1e}",
                  compared.name, name_of(settings.dtype), kModelTokens, divergence,
                  logits.reference_name, limit);
  require(divergence <= limit, "{}", detail);
  return {detail, {{"error", divergence}, {"limit", limit}}};
}

}  // namespace cria::check
