#include "engine/output/explain.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

namespace cria {
namespace {

std::vector<double> softmax(const std::vector<float>& logits, double scale) {
  const double peak = std::ranges::max(logits);
  std::vector<double> probabilities(logits.size());
  std::ranges::transform(logits, probabilities.begin(),
                         [&](float logit) { return std::exp((logit - peak) * scale); });
  const double total = std::reduce(probabilities.begin(), probabilities.end());
  for (double& probability : probabilities) probability /= total;
  return probabilities;
}

std::vector<Explanation::Stage> stages_of(const Job& job) {
  std::vector<Explanation::Stage> stages = {{Filter::ban}};
  const SamplingOptions& options = job.options;
  if (job.row.mode == SampleMode::greedy) {
    stages.push_back({Filter::greedy});
    return stages;
  }
  if (*options.top_k > 0) stages.push_back({Filter::top_k, static_cast<double>(*options.top_k)});
  if (*options.top_p < 1) stages.push_back({Filter::top_p, *options.top_p});
  if (*options.min_p > 0) stages.push_back({Filter::min_p, *options.min_p});
  return stages;
}

std::optional<Filter> first_to_cut(const SampleRow& row, const Cuts& cuts, RankKey key,
                                   RankKey leader) {
  if (logit_of(key) == -INFINITY) return Filter::ban;
  if (row.mode == SampleMode::greedy && key != leader) return Filter::greedy;
  if (key < cuts.top_k) return Filter::top_k;
  if (key < cuts.top_p) return Filter::top_p;
  if (!passes_min_p(row, logit_of(key), logit_of(leader))) return Filter::min_p;
  return std::nullopt;
}

/// Keeps the `count` that are likeliest either before the options or after, so that a likely token
/// which was banned or penalised still shows. They stay in order of rank.
void keep_likeliest(std::vector<Explanation::Candidate>& candidates, size_t count) {
  if (candidates.size() <= count) return;
  const auto interest = [](const Explanation::Candidate& candidate) {
    return std::pair(std::max(candidate.model_probability, candidate.probability),
                     -candidate.token);
  };
  std::vector<Explanation::Candidate> by_interest = candidates;
  const auto last = by_interest.begin() + static_cast<ptrdiff_t>(count) - 1;
  std::ranges::nth_element(by_interest, last, std::greater<>(), interest);
  std::erase_if(candidates,
                [&](const auto& candidate) { return interest(candidate) < interest(*last); });
  candidates.shrink_to_fit();
}

}  // namespace

Explanation explain_row(const Job& job, const RowInspection& inspection, Token chosen, int count) {
  std::vector<float> logits = inspection.adjusted;
  logits.resize(inspection.logits.size(), -INFINITY);
  const std::vector<double> model = softmax(inspection.logits, 1);
  const std::vector<double> filtered = softmax(logits, job.row.filter_scale);

  std::vector<RankKey> ranked;
  ranked.reserve(logits.size());
  for (const float logit : logits) {
    ranked.push_back(rank_key(logit, static_cast<int>(ranked.size())));
  }
  std::ranges::sort(ranked, std::greater<>());

  Explanation explanation{
      .stages = stages_of(job), .temperature = *job.options.temperature, .chosen = chosen};
  for (const RankKey key : ranked) {
    const Token token = token_of(key);
    const std::optional<Filter> cut = first_to_cut(job.row, inspection.cuts, key, ranked.front());
    explanation.candidates.push_back({token, model[token], filtered[token], 0, cut});
    if (!cut) {
      ++explanation.tokens_kept;
      continue;
    }
    const auto stage = std::ranges::find(explanation.stages, *cut, &Explanation::Stage::filter);
    ++stage->tokens_cut;
    stage->mass_cut += cut == Filter::ban ? model[token] : filtered[token];
    logits[token] = -INFINITY;
  }
  if (explanation.stages.front().tokens_cut == 0) {
    explanation.stages.erase(explanation.stages.begin());
  }

  keep_likeliest(explanation.candidates, count);
  const std::vector<double> drawn = softmax(logits, job.row.draw_scale);
  for (Explanation::Candidate& candidate : explanation.candidates) {
    candidate.draw_probability = drawn[candidate.token];
  }
  return explanation;
}

}  // namespace cria
