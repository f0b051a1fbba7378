#include "engine/request/job.h"

#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "engine/request/beam_options.h"
#include "engine/request/chat.h"
#include "engine/request/request_checks.h"
#include "engine/request/sampling_options.h"
#include "engine/request/text.h"

namespace cria {
namespace {

constexpr int kMaxChoices = 1024;
constexpr size_t kMaxSaltBytes = 1024;  // the cache keeps a salt after its request has ended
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

std::vector<Token> tokens_of(const Request& request, const JobContext& context) {
  if (!request.messages.empty()) {
    if (std::visit([](const auto& prompt) { return !prompt.empty(); }, request.prompt)) {
      refuse("messages", "a request has either a prompt or messages, not both");
    }
    return render_chat(context.chat_template, context.tokenizer, request.messages,
                       request.chat_template_kwargs)
        .tokens;
  }
  if (!request.chat_template_kwargs.empty()) {
    refuse("chat_template_kwargs", "chat_template_kwargs needs messages");
  }
  const auto* text = std::get_if<std::string>(&request.prompt);
  return text != nullptr ? encode(context.tokenizer, *text, true, "the prompt")
                         : std::get<std::vector<Token>>(request.prompt);
}

std::vector<Token> make_prompt(const Request& request, const JobContext& context) {
  const char* key = request.messages.empty() ? "prompt" : "messages";
  std::vector<Token> prompt = reading_key(key, [&] { return tokens_of(request, context); });
  if (prompt.empty()) refuse(key, "the prompt is empty, and this model needs at least one token");
  if (prompt.size() > static_cast<size_t>(context.max_context)) {
    throw Error(ErrorCode::invalid_request,
                fmt::format("the prompt has {} tokens, but the context holds {}", prompt.size(),
                            context.max_context),
                key, ContextOverflow{std::ssize(prompt), context.max_context});
  }
  for (const Token token : prompt) {
    require_within({key, "a token id in the prompt"}, token, 0, context.vocab_size - 1);
  }
  return prompt;
}

/// The key that holds the constraint of a request that has one.
const char* constraint_key(const Request& request) {
  if (request.json_schema) return "json_schema";
  return request.regex ? "regex" : "grammar";
}

std::shared_ptr<const grammar::Grammar> parse_constraint(const Request& request) {
  using grammar::Syntax;
  if (request.json_schema.has_value() + request.regex.has_value() + request.grammar.has_value() >
      1) {
    refuse(request.grammar ? "grammar" : "regex",
           "a request takes only one of json_schema, regex and grammar");
  }
  return reading_key(constraint_key(request), [&] {
    if (request.json_schema) return grammar::parse(Syntax::json_schema, *request.json_schema);
    if (request.regex) return grammar::parse(Syntax::regex, *request.regex);
    return request.grammar ? grammar::parse(Syntax::gbnf, *request.grammar) : nullptr;
  });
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
  if (job.ignore_eos || job.grammar) return;
  const std::vector<std::string>& texts = context.generation.stop_strings;
  for (const std::string& text : texts) job.stops.emplace_back(text);
  for (const Token token : special_stops(texts, context.tokenizer))
    job.stop_tokens.push_back(token);
}

void apply_stated_lengths(const Request& request, const GenerationConfig& generation, Job& job) {
  const auto prompt = static_cast<int>(job.prompt.size());
  const std::optional<int> most = generation.max_tokens_after(prompt);
  if (most && !request.max_tokens) {
    job.max_tokens = std::min(job.max_tokens, std::max(*most, request.min_tokens));
  }
  if (request.min_tokens == 0) job.min_tokens = generation.min_tokens_after(prompt);
}

}  // namespace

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
  require(request.min_tokens >= 0 && request.min_tokens <= max_tokens, "min_tokens",
          "from 0 to max_tokens", request.min_tokens);
  require_within("n", request.n, 1, kMaxChoices);
  require_within("logprobs", request.logprobs.value_or(0), 0, kMaxTopLogprobs);
  require_within({"cache_salt", "the bytes in cache_salt"},
                 static_cast<double>(request.cache_salt.size()), 0, kMaxSaltBytes);

  check_beam_options(request, context.max_batch);
  const bool searches = request.num_beams > 1;

  Job job{.choices = request.n,
          .min_tokens = request.min_tokens,
          .ignore_eos = request.ignore_eos,
          .echo = request.echo,
          .stops = make_stops(request.stop),
          .stop_tokens = special_stops(request.stop, context.tokenizer),
          .options = with_defaults(request.sampling, stated_sampling(context.generation, searches)),
          .biases = make_biases(biases_of(request, context.generation), context.vocab_size)};
  check_sampling(job.options);
  if (!job.options.seed) job.options.seed = fresh_seed();
  job.prompt = make_prompt(request, context);
  job.grammar = parse_constraint(request);
  add_stated_stops(context, job);
  job.max_tokens = std::min(max_tokens, context.max_context - static_cast<int>(job.prompt.size()));
  apply_stated_lengths(request, context.generation, job);

  job.row = make_row(job.options, context.vocab_size);
  job.row.logprobs = std::min(request.logprobs.value_or(-1), context.vocab_size);
  job.row.prompt_length = static_cast<int32_t>(job.prompt.size());
  job.row.bias_count = static_cast<int32_t>(job.biases.size());

  job.end_tokens = end_tokens_of(job, context);
  if (job.grammar && job.end_tokens.empty()) {
    refuse(constraint_key(request),
           "constrained output needs an end-of-sequence token, and this model names none");
  }
  job.cache_salt = CacheSalt(request.cache_salt);
  if (searches) plan_beams(request, context.pages, job);
  return job;
}

}  // namespace cria
