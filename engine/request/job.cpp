#include "engine/request/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "engine/request/beam_options.h"
#include "engine/request/continuations.h"
#include "engine/request/infill.h"
#include "engine/request/prompt.h"
#include "engine/request/reply.h"
#include "engine/request/request_checks.h"
#include "engine/request/sampling_options.h"
#include "engine/request/text.h"

namespace cria {
namespace {

constexpr int kMaxChoices = 1024;
constexpr size_t kMaxStops = 256;
constexpr size_t kMaxStopBytes = 4096;

uint64_t fresh_seed() {
  // Below 2^53, so that it survives JSON parsers that read every number as a double.
  std::random_device entropy;
  return (uint64_t{entropy()} << 32 | entropy()) >> 11;
}

std::vector<StopString> make_stops(const std::vector<std::string>& texts) {
  require_within({"stop", "the number of stop strings"}, static_cast<double>(texts.size()), 0,
                 kMaxStops);
  std::vector<StopString> stops;
  for (const std::string& text : texts) {
    require_within({"stop", "the bytes in a stop string"}, static_cast<double>(text.size()), 1,
                   kMaxStopBytes);
    reading_key("stop", [&] { require_utf8(text, "a stop string"); });
    stops.emplace_back(text);
  }
  return stops;
}

std::vector<Token> special_stops(const std::vector<std::string>& texts,
                                 const tokenizer::Tokenizer& tokenizer) {
  std::vector<Token> tokens;
  for (const std::string& text : texts) {
    if (const auto token = special_token(tokenizer, text, "a stop string"))
      tokens.push_back(*token);
  }
  return tokens;
}

std::vector<Token> stop_tokens_of(const Request& request, const JobContext& context) {
  require_within({"stop_token_ids", "the number of stop_token_ids"},
                 static_cast<double>(request.stop_token_ids.size()), 0, kMaxStops);
  std::vector<Token> tokens = special_stops(request.stop, context.tokenizer);
  for (const Token token : request.stop_token_ids) {
    require(token >= 0, "stop_token_ids", "ids of 0 or more", token);
    // Clients send the ids of several models at once, and one that this model lacks stops nothing.
    if (token < context.vocab_size) tokens.push_back(token);
  }
  return tokens;
}

/// The key that holds the constraint of a request that has one.
const char* constraint_key(const Request& request) {
  if (request.json_schema) return "json_schema";
  if (request.grammar) return "grammar";
  return request.regex ? "regex" : "tool_choice";
}

std::vector<Token> end_tokens_of(const Job& job, const JobContext& context) {
  std::vector<Token> tokens = context.generation.eos_tokens;
  for (const Token token : job.stop_tokens) {
    if (std::ranges::count(tokens, token) == 0) tokens.push_back(token);
  }
  std::erase_if(tokens, [&](Token token) { return token >= context.vocab_size; });
  return tokens;
}

/// The checkpoint's defaults. A beam search does not sample, so only the penalties apply to it.
SamplingOptions stated_sampling(const GenerationConfig& generation, bool searches) {
  SamplingOptions stated = generation.sampling;
  if (!searches) return stated;
  if (generation.renormalizes) {
    refuse("num_beams",
           "num_beams cannot go with renormalize_logits, which generation_config.json sets");
  }
  stated.temperature = 0;
  return stated;
}

std::map<Token, double> biases_of(const Request& request, const GenerationConfig& generation) {
  std::map<Token, double> biases = request.sampling.logit_bias;
  for (const auto& [token, bias] : generation.sampling.logit_bias) biases[token] += bias;
  return biases;
}

/// The checkpoint's stop strings end the output as its end-of-sequence tokens do.
void add_stated_stops(const JobContext& context, Job& job) {
  if (job.ignore_eos || job.is_bound()) return;
  const std::vector<std::string>& texts = context.generation.stop_strings;
  for (const std::string& text : texts) job.stops.emplace_back(text);
  for (const Token token : special_stops(texts, context.tokenizer))
    job.stop_tokens.push_back(token);
}

bool starts_reply(const Request& request) {
  if (request.messages.empty()) return false;
  return !request.continue_final_message || request.messages.back().content == "";
}

void apply_stated_lengths(const Request& request, const GenerationConfig& generation, Job& job) {
  const auto prompt = static_cast<int>(job.prompt.size());
  const std::optional<int> most = generation.max_tokens_after(prompt);
  if (most && !request.max_tokens) {
    job.max_tokens = std::min(job.max_tokens, std::max(*most, request.min_tokens.value_or(0)));
  }
  job.min_tokens = request.min_tokens.value_or(generation.min_tokens_after(prompt));
}

}  // namespace

const grammar::Frame& Job::frame() const {
  static const grammar::Frame* const plain = new grammar::Frame();
  return own_frame ? *own_frame : *plain;
}

size_t Job::bytes() const {
  size_t bytes = sizeof(Job) + prompt.capacity() * sizeof(Token) +
                 biases.size() * sizeof(TokenBias) + token_rules.bytes() +
                 stop_tokens.size() * sizeof(Token) + choices * sizeof(Choice) +
                 (grammar ? grammar->bytes() : 0);
  for (const std::string& trigger : frame().triggers) bytes += sizeof(std::string) + trigger.size();
  for (const std::vector<Token>& tokens : continuations) bytes += tokens.capacity() * sizeof(Token);
  if (pooling) bytes += continuations.size() * pooling->dimensions * sizeof(float);
  for (const StopString& stop : stops) bytes += stop.bytes();
  return bytes;
}

std::vector<TokenLogprob> Job::likeliest(std::span<const Sampled> top) const {
  std::vector<TokenLogprob> entries;
  entries.reserve(row.logprobs);
  for (const Sampled& entry : top.first(row.logprobs))
    entries.push_back({entry.token, entry.logprob});
  return entries;
}

Job make_job(const Request& request, const JobContext& context) {
  const int max_tokens = request.max_tokens.value_or(INT32_MAX);
  require(max_tokens >= 0, "max_tokens", "0 or more", max_tokens);
  const int min_tokens = request.min_tokens.value_or(0);
  require(min_tokens >= 0 && min_tokens <= max_tokens, "min_tokens", "from 0 to max_tokens",
          min_tokens);
  require_within("n", request.n, 1, kMaxChoices);
  require_within("logprobs", request.logprobs.value_or(0), 0, kMaxTopLogprobs);
  require_within({"cache_salt", "the bytes in cache_salt"},
                 static_cast<double>(request.cache_salt.size()), 0, CacheSalt::kMaxBytes);

  check_beam_options(request, context.capacity.sequences);
  const bool searches = request.num_beams > 1;

  Job job{.choices = request.n,
          .ignore_eos = request.ignore_eos,
          .echo = request.echo,
          .stops = make_stops(request.stop),
          .stop_tokens = stop_tokens_of(request, context),
          .keeps_stop = request.include_stop_str_in_output,
          .skips_special_tokens = request.skip_special_tokens,
          .drops_leading_space = request.drop_leading_space,
          .options = with_defaults(request.sampling, stated_sampling(context.generation, searches)),
          .biases = make_biases(biases_of(request, context.generation), context.vocab_size)};
  check_sampling(job.options);
  if (!job.options.seed) job.options.seed = fresh_seed();
  Prompt prompt = make_prompt(request, context);
  job.prompt = std::move(prompt.tokens);
  // A reply is a text of its own, before which the template puts any space that the model needs.
  if (starts_reply(request) && !job.drops_leading_space) job.drops_leading_space = true;
  job.continuations = make_continuations(request, static_cast<int>(job.prompt.size()), context);
  job.token_rules = TokenRules(request, context.tokenizer, context.vocab_size);
  plan_reply(request, prompt.start, context, job);
  add_stated_stops(context, job);
  if (fills_in(request) && !job.ignore_eos) {
    std::ranges::copy(context.infill->endings, std::back_inserter(job.stop_tokens));
  }
  job.max_tokens = std::min(max_tokens, context.max_context - static_cast<int>(job.prompt.size()));
  apply_stated_lengths(request, context.generation, job);

  job.row = make_row(job.options, context.vocab_size);
  job.row.logprobs = std::min(request.logprobs.value_or(-1), context.vocab_size);
  if (!job.continuations.empty()) {
    job.choices = static_cast<int>(job.continuations.size());
    job.max_tokens = 0;
    job.row.logprobs = std::max(job.row.logprobs, 0);
  }
  job.row.prompt_length = static_cast<int32_t>(job.prompt.size());
  job.row.bias_count = static_cast<int32_t>(job.biases.size());

  job.end_tokens = end_tokens_of(job, context);
  if (job.is_bound() && job.end_tokens.empty()) {
    refuse(constraint_key(request),
           "constrained output needs an end-of-sequence token, and this model names none");
  }
  job.cache_salt = CacheSalt(request.cache_salt);
  job.reuses_prefix = request.cache_prompt;
  // Only whole pages are kept.
  job.warms = request.max_tokens == 0 && job.continuations.empty() && !job.echo &&
              context.has_prefix_cache && std::ssize(job.prompt) >= kPageTokens;
  job.priority = request.priority;
  job.reports_progress = request.report_progress;
  job.dropped_messages = prompt.dropped_messages;
  if (searches) plan_beams(request, context.capacity, job);
  return job;
}

}  // namespace cria
