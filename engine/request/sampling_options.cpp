#include "engine/request/sampling_options.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "engine/backend/backend.h"
#include "engine/request/request_checks.h"

namespace cria {
namespace {

constexpr int kMaxNgram = 1024;
// Bounds under which no adjusted logit can overflow.
constexpr double kMaxAdjustment = 1e6;
constexpr double kLeastRepetitionPenalty = 1e-6;

}  // namespace

SamplingOptions with_defaults(const SamplingOptions& asked, const SamplingOptions& stated) {
  const auto pick = [&]<class T>(std::optional<T> SamplingOptions::* field, T fallback) {
    return (asked.*field).value_or((stated.*field).value_or(fallback));
  };
  return {.temperature = pick(&SamplingOptions::temperature, 0.6),
          .top_k = pick(&SamplingOptions::top_k, 0),
          .top_p = pick(&SamplingOptions::top_p, 0.9),
          .min_p = pick(&SamplingOptions::min_p, 0.0),
          .temperature_last = pick(&SamplingOptions::temperature_last, false),
          .repetition_penalty = pick(&SamplingOptions::repetition_penalty, 1.0),
          .frequency_penalty = pick(&SamplingOptions::frequency_penalty, 0.0),
          .presence_penalty = pick(&SamplingOptions::presence_penalty, 0.0),
          .no_repeat_ngram_size = pick(&SamplingOptions::no_repeat_ngram_size, 0),
          .seed = asked.seed,
          .penalty_window = pick(&SamplingOptions::penalty_window, 0)};
}

void check_sampling(const SamplingOptions& options) {
  require(std::isfinite(*options.temperature), "temperature", "finite", *options.temperature);
  require(*options.top_k >= 0, "top_k", "0 (off) or more", *options.top_k);
  require(*options.top_p > 0 && *options.top_p <= 1, "top_p", "in (0, 1]", *options.top_p);
  require_within("min_p", *options.min_p, 0, 1);
  require_within("repetition_penalty", *options.repetition_penalty, kLeastRepetitionPenalty,
                 kMaxAdjustment);
  require_within("frequency_penalty", *options.frequency_penalty, -kMaxAdjustment, kMaxAdjustment);
  require_within("presence_penalty", *options.presence_penalty, -kMaxAdjustment, kMaxAdjustment);
  require(*options.penalty_window >= 0, "penalty_window", "0 (off) or more",
          *options.penalty_window);
  require_within("no_repeat_ngram_size", *options.no_repeat_ngram_size, 0, kMaxNgram);
}

SampleRow make_row(const SamplingOptions& options, int vocab_size) {
  SampleRow row{.mode = SampleMode::greedy,
                .repetition_penalty = static_cast<float>(*options.repetition_penalty),
                .frequency_penalty = static_cast<float>(*options.frequency_penalty),
                .presence_penalty = static_cast<float>(*options.presence_penalty),
                .penalty_window = *options.penalty_window,
                .no_repeat_ngram = *options.no_repeat_ngram_size,
                .seed = *options.seed};
  if (*options.temperature <= 0) return row;

  row.mode = SampleMode::draw;
  row.draw_scale =
      static_cast<float>(std::clamp<double>(1 / *options.temperature, FLT_MIN, FLT_MAX));
  row.filter_scale = *options.temperature_last ? 1 : row.draw_scale;
  row.top_k = *options.top_k < vocab_size ? *options.top_k : 0;
  row.top_p = *options.top_p;
  row.log_min_p = static_cast<float>(std::log(*options.min_p));
  return row;
}

std::vector<TokenBias> make_biases(const std::map<Token, double>& logit_bias, int vocab_size) {
  require_within({"logit_bias", "the number of tokens in logit_bias"},
                 static_cast<double>(logit_bias.size()), 0, kMaxBiases);
  std::vector<TokenBias> biases;
  for (const auto& [token, bias] : logit_bias) {
    require_within({"logit_bias", "a token id in logit_bias"}, token, 0, vocab_size - 1);
    if (bias != -HUGE_VAL) require_within("logit_bias", bias, -kMaxAdjustment, kMaxAdjustment);
    biases.push_back({token, static_cast<float>(bias)});
  }
  return biases;
}

void check_defaults(const SamplingOptions& stated) {
  try {
    check_sampling(with_defaults({}, stated));
  } catch (const Error& error) {
    throw Error(ErrorCode::invalid_checkpoint,
                fmt::format("the sampling defaults that the model states: {}", error.what()));
  }
}

}  // namespace cria
