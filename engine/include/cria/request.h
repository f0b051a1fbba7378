#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace cria {

using Token = std::int32_t;

/// How the next token is chosen. An unset field takes its value from the checkpoint's
/// generation_config.json, or else the default given here. docs/decoding.md has the exact rules.
struct SamplingOptions {
  /// 0 or less is greedy. Default 0.6.
  std::optional<double> temperature;
  /// Keeps the k likeliest tokens. 0, the default, is off.
  std::optional<int> top_k;
  /// Keeps the likeliest tokens that make up this share of the mass. 1 is off. Default 0.9.
  std::optional<double> top_p;
  /// Keeps tokens at least this share as likely as the likeliest. 0, the default, is off.
  std::optional<double> min_p;
  /// Filters at temperature 1 and applies the temperature only to the draw. Default false.
  std::optional<bool> temperature_last;

  /// Above 1, discourages every token of the prompt and the output. 1, the default, is off.
  std::optional<double> repetition_penalty;
  /// Subtracted from a logit for each time its token is in the output. 0, the default, is off.
  std::optional<double> frequency_penalty;
  /// Subtracted from a logit if its token is in the output. 0, the default, is off.
  std::optional<double> presence_penalty;
  /// Bans a token that would repeat a run of this many tokens. 0, the default, is off.
  std::optional<int> no_repeat_ngram_size;
  /// Added to the logits of these tokens. Minus infinity bans one.
  std::map<Token, double> logit_bias;

  /// Makes the draws repeatable. Unset, a fresh seed is chosen and reported in the result.
  std::optional<std::uint64_t> seed;

  /// The three penalties count this many latest tokens, of prompt and output alike. 0 is off.
  int penalty_window = 0;
};

/// One turn of a chat. Its text stays text: nothing in it is read as a special token.
struct Message {
  /// Usually "system", "user", "assistant" or "tool".
  std::string role;
  /// Unset for a turn that has none, such as a call of a tool.
  std::optional<std::string> content;
  /// The message's other keys, such as `tool_calls`, as a JSON object. May be empty.
  std::string extra;
};

/// When beam search ends, once `num_beams` sequences have finished. In JSON: false, true, "never".
enum class EarlyStopping {
  when_behind,  ///< When the best unfinished one, at its present length, scores below them all.
  at_once,
  never,  ///< Only when no unfinished one could overtake them at any length.
};

struct Request {
  /// UTF-8 text, which gets the tokenizer's special tokens such as BOS, or ids, used as given.
  std::variant<std::string, std::vector<Token>> prompt;
  /// Unset runs until an end-of-sequence token or a full context.
  std::optional<int> max_tokens;
  /// Neither an end-of-sequence token nor a stop string ends the output before this many tokens.
  int min_tokens = 0;
  /// The output ends before the first of these.
  std::vector<std::string> stop;
  /// Carries on past end-of-sequence tokens.
  bool ignore_eos = false;
  SamplingOptions sampling;
  /// The number of independent choices; with beams, how many of the best to return.
  int n = 1;
  /// 0 reports each token's logprob; up to 20 also reports that many likeliest alternatives.
  std::optional<int> logprobs;
  /// Reports the logprobs of the prompt's tokens. With `max_tokens` 0, nothing else is done.
  bool echo = false;
  /// Instead of `prompt`: a chat, which the checkpoint's template turns into one.
  std::vector<Message> messages;
  /// Variables for the template, such as `tools`, as a JSON object. May be empty.
  std::string chat_template_kwargs;

  /// Above 1, searches for the likeliest sequences with this many beams, instead of sampling.
  int num_beams = 1;
  /// A beam's score is the sum of its logprobs over its length to this power.
  double length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::when_behind;

  // At most one of these constrains the output. docs/constraints.md has their syntax and limits.
  std::optional<std::string> json_schema;  ///< As JSON text.
  std::optional<std::string> regex;        ///< Matches the whole output.
  std::optional<std::string> grammar;      ///< GBNF, starting at the rule `root`.

  /// Requests share cached prefixes only if their salts are equal. Give each user their own, so
  /// that neither `cached_tokens` nor timing tells one what another has sent.
  std::string cache_salt;
};

}  // namespace cria
