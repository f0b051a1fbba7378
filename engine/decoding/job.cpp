#include "engine/decoding/job.h"

#include <fmt/core.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <random>

#include "cria/error.h"
#include "engine/backend/backend.h"
#include "engine/text.h"

namespace cria {
namespace {

constexpr int kMaxChoices = 1024;
constexpr size_t kMaxStops = 256;
constexpr size_t kMaxStopBytes = 4096;
constexpr int kMaxNgram = 1024;
// Bounds under which no adjusted logit can overflow.
constexpr double kMaxAdjustment = 1e6;
constexpr double kLeastRepetitionPenalty = 1e-6;

[[noreturn]] void refuse(const std::string& message) {
  throw Error(ErrorCode::invalid_request, message);
}

/// Conditions are written so that NaN fails them.
template <class Value>
void require(bool holds, std::string_view name, std::string_view range, Value value) {
  if (!holds) refuse(fmt::format("{} must be {}, got {}", name, range, value));
}

void require_within(std::string_view name, double value, double least, double most) {
  if (value >= least && value <= most) return;
  refuse(fmt::format("{} must be from {} to {}, got {}", name, least, most, value));
}

uint64_t fresh_seed() {
  // Below 2^53, so that it survives JSON parsers that read every number as a double.
  std::random_device entropy;
  return (uint64_t{entropy()} << 32 | entropy()) >> 11;
}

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
          .seed = asked.seed};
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
  require_within("no_repeat_ngram_size", *options.no_repeat_ngram_size, 0, kMaxNgram);
}

SampleRow make_row(const SamplingOptions& options, int vocab_size) {
  SampleRow row{.mode = SampleMode::greedy,
                .repetition_penalty = static_cast<float>(*options.repetition_penalty),
                .frequency_penalty = static_cast<float>(*options.frequency_penalty),
                .presence_penalty = static_cast<float>(*options.presence_penalty),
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
  require_within("the number of tokens in logit_bias", static_cast<double>(logit_bias.size()), 0,
                 kMaxBiases);
  std::vector<TokenBias> biases;
  for (const auto& [token, bias] : logit_bias) {
    require_within("a token id in logit_bias", token, 0, vocab_size - 1);
    if (bias != -HUGE_VAL) require_within("logit_bias", bias, -kMaxAdjustment, kMaxAdjustment);
    biases.push_back({token, static_cast<float>(bias)});
  }
  return biases;
}

std::vector<StopString> make_stops(const std::vector<std::string>& texts) {
  require_within("the number of stop strings", static_cast<double>(texts.size()), 0, kMaxStops);
  std::vector<StopString> stops;
  for (const std::string& text : texts) {
    require_within("the bytes in a stop string", static_cast<double>(text.size()), 1,
                   kMaxStopBytes);
    require_utf8(text, "a stop string");
    stops.emplace_back(text);
  }
  return stops;
}

std::vector<Token> make_prompt(const Request& request, const JobContext& context) {
  const auto* text = std::get_if<std::string>(&request.prompt);
  std::vector<Token> prompt = text != nullptr ? encode(context.tokenizer, *text, true, "the prompt")
                                              : std::get<std::vector<Token>>(request.prompt);
  if (prompt.empty()) refuse("the prompt is empty, and this model needs at least one token");
  if (prompt.size() > static_cast<size_t>(context.max_context)) {
    refuse(fmt::format("the prompt has {} tokens, but the context holds {}", prompt.size(),
                       context.max_context));
  }
  for (const Token token : prompt) {
    require_within("a token id in the prompt", token, 0, context.vocab_size - 1);
  }
  return prompt;
}

}  // namespace

Job make_job(const Request& request, const JobContext& context) {
  const int max_tokens = request.max_tokens.value_or(INT32_MAX);
  require(max_tokens >= 0, "max_tokens", "0 or more", max_tokens);
  require(request.min_tokens >= 0 && request.min_tokens <= max_tokens, "min_tokens",
          "from 0 to max_tokens", request.min_tokens);
  require_within("n", request.n, 1, kMaxChoices);
  require_within("logprobs", request.logprobs.value_or(0), 0, kMaxTopLogprobs);

  Job job{.choices = request.n,
          .min_tokens = request.min_tokens,
          .ignore_eos = request.ignore_eos,
          .echo = request.echo,
          .stops = make_stops(request.stop),
          .options = with_defaults(request.sampling, context.generation.sampling),
          .biases = make_biases(request.sampling.logit_bias, context.vocab_size)};
  check_sampling(job.options);
  if (!job.options.seed) job.options.seed = fresh_seed();
  job.prompt = make_prompt(request, context);
  job.max_tokens = std::min(max_tokens, context.max_context - static_cast<int>(job.prompt.size()));

  job.row = make_row(job.options, context.vocab_size);
  job.row.logprobs = std::min(request.logprobs.value_or(-1), context.vocab_size);
  job.row.prompt_length = static_cast<int32_t>(job.prompt.size());
  job.row.bias_count = static_cast<int32_t>(job.biases.size());
  return job;
}

void check_defaults(const GenerationConfig& generation) {
  try {
    check_sampling(with_defaults({}, generation.sampling));
  } catch (const Error& error) {
    throw Error(ErrorCode::invalid_checkpoint,
                fmt::format("generation_config.json: {}", error.what()));
  }
}

}  // namespace cria
