#include <algorithm>
#include <numeric>

#include "tools/server/routes/openai.h"

namespace cria::server::openai {

size_t EnvelopeWriter::begin(const std::vector<std::span<const Token>>& prompts) {
  prompts_ = prompts;
  for (const std::span<const Token> prompt : prompts) prompt_tokens_ += std::ssize(prompt);
  return 0;
}

Json EnvelopeWriter::around(const char* kind, const Json& choices) const {
  Json reply = Json::object({{"id", options_.id},
                             {"object", kind},
                             {"created", unix_time(created_)},
                             {"model", model_.name}});
  reply.add("choices", choices);  // a list's members are copied twice, and this one can be large
  return reply;
}

Json EnvelopeWriter::usage(int64_t completion_tokens) const {
  return Json::object({{"prompt_tokens", prompt_tokens_},
                       {"completion_tokens", completion_tokens},
                       {"total_tokens", prompt_tokens_ + completion_tokens}});
}

Json EnvelopeWriter::chunk(const char* kind, const Json& choice) const {
  Json event = around(kind, Json::array({choice}));
  if (options_.always_has_usage) {
    event.add("usage", usage(completion_tokens_));
  } else if (options_.ends_with_usage) {
    event.add("usage", {});
  }
  return event;
}

Json EnvelopeWriter::with_usage(const char* kind, const Json& choices,
                                const Outcome& outcome) const {
  int64_t cached = 0;
  int64_t completion = 0;
  int64_t reasoning = 0;
  for (const Result& result : outcome.results) {
    cached += result.cached_tokens;
    for (const Choice& choice : result.choices) {
      completion += std::ssize(choice.tokens);
      reasoning += choice.reasoning_tokens;
    }
  }
  Json reply = around(kind, choices);
  Json counts = usage(completion);
  counts.add("prompt_tokens_details", Json::object({{"cached_tokens", cached}}));
  counts.add("completion_tokens_details", Json::object({{"reasoning_tokens", reasoning}}));
  reply.add("usage", counts);
  if (outcome.results.size() != 1) return reply;
  const Result& result = outcome.results.front();
  if (result.dropped_messages > 0) reply.add("dropped_messages", result.dropped_messages);
  return reply.add("seed", result.seed);
}

Json EnvelopeWriter::progress_chunk(const char* kind, const PromptProgress& progress) const {
  return around(kind, Json::array())
      .add("prompt_progress", Json::object({{"done", progress.done}, {"total", progress.total}}));
}

Json EnvelopeWriter::finish_reason(const Delta& delta) const {
  if (!delta.finish_reason) return {};
  const bool has_called = delta.finish_reason == FinishReason::tool_calls;
  return has_called && options_.has_function_call ? "function_call"
                                                  : to_string(*delta.finish_reason);
}

Json EnvelopeWriter::choice_json(size_t index, const char* key, const Json& output,
                                 const Json& logprobs, const Delta& delta) const {
  Json choice = Json::object({{"index", index}});
  choice.add(key, output).add("logprobs", logprobs);
  choice.add("finish_reason", finish_reason(delta));
  if (delta.score) choice.add("score", logprob_json(*delta.score));
  if (options_.has_token_ids) choice.add("token_ids", ids_json(delta.tokens));
  return choice;
}

void EnvelopeWriter::describe_prompt(size_t prompt, const Result& result, Json& object) const {
  if (options_.has_token_ids) object.add("prompt_token_ids", ids_json(prompts_[prompt]));
  if (!options_.prompt_logprobs) return;
  const LogprobWriter writer{logprobs_.tokenizer, static_cast<size_t>(*options_.prompt_logprobs)};
  object.add("prompt_logprobs", writer.of_prompt(prompts_[prompt], result));
}

std::vector<Delta> EnvelopeWriter::shown_choices(const Result& result) const {
  std::vector<std::pair<double, size_t>> ranked;  // each choice's cost and index
  for (const Choice& choice : result.choices) {
    // OpenAI ranks them by their logprob for each token.
    const double sum = std::accumulate(choice.logprobs.begin(), choice.logprobs.end(), 0.0);
    const auto tokens = static_cast<double>(std::max<size_t>(choice.tokens.size(), 1));
    ranked.emplace_back(-sum / tokens, ranked.size());
  }
  if (std::ssize(ranked) > options_.choices) {
    std::ranges::sort(ranked);
    ranked.resize(options_.choices);
  }
  std::vector<Delta> shown;
  shown.reserve(ranked.size());
  for (int place = 0; const auto& [cost, index] : ranked) {
    shown.push_back(as_delta(result.choices[index], place++));
  }
  return shown;
}

bool EnvelopeWriter::shows(const Delta& delta) const {
  return !delta.text.empty() || !delta.tool_calls.empty() ||
         (!delta.reasoning.empty() && options_.has_reasoning) ||
         (!delta.tokens.empty() && (options_.logprobs || options_.has_token_ids));
}

}  // namespace cria::server::openai
