#include "tests/support/reference_sampler.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

namespace cria::testing {

Doubles reference_adjust(Doubles logits, const SamplingOptions& options,
                         std::span<const Token> prompt, std::span<const Token> output) {
  std::vector<Token> all(prompt.begin(), prompt.end());
  all.insert(all.end(), output.begin(), output.end());
  for (const auto& [token, bias] : options.logit_bias) logits[token] += bias;
  std::span<const Token> seen = all;
  std::span<const Token> counted = output;
  if (const int window = options.penalty_window.value_or(0); window > 0) {
    seen = counted = seen.last(std::min<size_t>(window, all.size()));
  }
  const double repetition = options.repetition_penalty.value_or(1);
  for (const Token token : std::set(seen.begin(), seen.end())) {
    logits[token] *= logits[token] > 0 ? 1 / repetition : repetition;
  }
  for (const Token token : counted) logits[token] -= options.frequency_penalty.value_or(0);
  for (const Token token : std::set(counted.begin(), counted.end())) {
    logits[token] -= options.presence_penalty.value_or(0);
  }
  const size_t n = options.no_repeat_ngram_size.value_or(0);
  for (size_t start = 0; n > 0 && start + n <= all.size(); ++start) {
    if (std::ranges::equal(std::span(all).subspan(start, n - 1), std::span(all).last(n - 1))) {
      logits[all[start + n - 1]] = -HUGE_VAL;
    }
  }
  return logits;
}

std::vector<Token> reference_kept(const Doubles& logits, const SamplingOptions& options) {
  std::vector<Token> ranked(logits.size());
  std::iota(ranked.begin(), ranked.end(), 0);
  std::erase_if(ranked, [&](Token token) { return logits[token] == -HUGE_VAL; });
  std::ranges::sort(ranked, {}, [&](Token token) { return std::pair(-logits[token], token); });

  const size_t k = options.top_k.value_or(0);
  if (k > 0 && k < ranked.size()) ranked.resize(k);

  const double temperature =
      options.temperature_last.value_or(false) ? 1 : options.temperature.value_or(1);
  const double best = logits[ranked.front()];
  const auto mass = [&](Token token) { return std::exp((logits[token] - best) / temperature); };
  double total = 0;
  for (const Token token : ranked) total += mass(token);
  size_t kept = 0;
  for (double above = 0; kept < ranked.size() && above <= options.top_p.value_or(1) * total;) {
    above += mass(ranked[kept++]);
  }
  ranked.resize(kept);

  std::erase_if(ranked, [&](Token token) { return mass(token) < options.min_p.value_or(0); });
  return ranked;
}

Doubles reference_distribution(const Doubles& logits, const SamplingOptions& options) {
  Doubles scaled(logits.size(), -HUGE_VAL);
  for (const Token token : reference_kept(logits, options)) {
    scaled[token] = logits[token] / options.temperature.value_or(1);
  }
  scaled = log_softmax(scaled);
  for (double& value : scaled) value = std::exp(value);
  return scaled;
}

}  // namespace cria::testing
