#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace cria {

using Token = std::int32_t;
using TextOrTokens = std::variant<std::string, std::vector<Token>>;

// GCC 12 wrongly warns that a map inside a `Request` with designated initialisers is not
// initialised. The warning can be turned off only for a type that is declared here.
#pragma GCC diagnostic push
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
/// Use it as the `std::map` that it is.
struct LogitBias : std::map<Token, double> {
  using map::map;
  LogitBias() = default;
  LogitBias(map biases) : map(std::move(biases)) {}
};
#pragma GCC diagnostic pop

/// How the next token is chosen. An unset field takes its value from the checkpoint's
/// generation_config.json, or else the default given here. docs/decoding.md has the exact rules.
struct SamplingOptions {
  /// 0 or less is greedy. Default 0.6.
  std::optional<double> temperature{};
  /// Keeps the k likeliest tokens. 0, the default, is off.
  std::optional<int> top_k{};
  /// Keeps the likeliest tokens that make up this share of the mass. 1 is off. Default 0.9.
  std::optional<double> top_p{};
  /// Keeps tokens at least this share as likely as the likeliest. 0, the default, is off.
  std::optional<double> min_p{};
  /// Filters at temperature 1 and applies the temperature only to the draw. Default false.
  std::optional<bool> temperature_last{};

  /// Above 1, discourages every token of the prompt and the output. 1, the default, is off.
  std::optional<double> repetition_penalty{};
  /// Subtracted from a logit for each time its token is in the output. 0, the default, is off.
  std::optional<double> frequency_penalty{};
  /// Subtracted from a logit if its token is in the output. 0, the default, is off.
  std::optional<double> presence_penalty{};
  /// Bans a token that would repeat a run of this many tokens. 0, the default, is off.
  std::optional<int> no_repeat_ngram_size{};
  /// Added to the logits of these tokens. Minus infinity bans one.
  LogitBias logit_bias{};

  /// Makes the draws repeatable. Unset, a fresh seed is chosen and reported in the result.
  std::optional<std::uint64_t> seed{};

  /// The three penalties count this many latest tokens, of prompt and output alike. 0, the default,
  /// is off.
  std::optional<int> penalty_window{};
};

/// A function that a chat's model may call. docs/tools.md has a whole loop.
struct Tool {
  std::string name{};
  std::string description{};
  /// A JSON Schema of its arguments, as JSON text. Empty takes none.
  std::string parameters{};
  /// Other keys for the chat template to show, such as `return`, as a JSON object. May be empty.
  std::string extra{};
};

/// Whether a reply calls tools, and which.
struct ToolChoice {
  enum class Mode {
    automatic,  ///< The model decides. In JSON: "auto".
    none,       ///< It is not told of the tools.
    required,   ///< The reply is one or more calls, and no text.
  };

  Mode mode = Mode::automatic;
  /// If there are any, it may call only these. If one alone is required, it is called once.
  std::vector<std::string> names{};
};

struct ToolCall {
  std::string id{};  ///< For the `tool_call_id` of the message that answers it.
  std::string name{};
  std::string arguments{};  ///< A JSON object, as text.

  bool operator==(const ToolCall&) const = default;
};

/// One turn of a chat. Its text stays text: nothing in it is read as a special token.
struct Message {
  /// Usually "system", "user", "assistant" or "tool".
  std::string role{};
  /// Unset for a turn that has none, such as a call of a tool.
  std::optional<std::string> content{};
  /// The message's other keys, such as `name`, as a JSON object. May be empty.
  std::string extra{};

  // Of the assistant's turns. `Choice::message` fills them in.
  std::string reasoning{};
  std::vector<ToolCall> tool_calls{};

  /// Of a tool's turn: the call that it answers.
  std::string tool_call_id{};
};

/// When beam search ends, once `num_beams` sequences have finished. In JSON: false, true, "never".
enum class EarlyStopping {
  when_behind,  ///< When the best unfinished one, at its present length, scores below them all.
  at_once,
  never,  ///< Only when no unfinished one could overtake them at any length.
};

/// The end of a prompt that loses tokens. In JSON: "left", "right".
enum class TruncationSide { left, right };

struct Request {
  /// UTF-8 text, which gets the tokenizer's special tokens such as BOS, or ids, used as given.
  TextOrTokens prompt{};
  /// Unset runs until an end-of-sequence token or a full context.
  std::optional<int> max_tokens{};
  /// No end-of-sequence token, stop string or stop token ends the output before this many tokens.
  /// Unset, it is the checkpoint's minimum, or else 0.
  std::optional<int> min_tokens{};
  /// The output ends before the first of these.
  std::vector<std::string> stop{};
  /// Carries on past end-of-sequence tokens.
  bool ignore_eos = false;
  SamplingOptions sampling{};
  /// The number of independent choices; with beams, how many of the best to return.
  int n = 1;
  /// 0 reports each token's logprob; up to 20 also reports that many likeliest alternatives.
  std::optional<int> logprobs{};
  /// Reports the logprobs of the prompt's tokens. With `max_tokens` 0, nothing else is done.
  bool echo = false;
  /// Instead of `prompt`: a chat, which the checkpoint's template turns into one.
  std::vector<Message> messages{};
  /// Variables for the template, such as `enable_thinking`, as a JSON object. May be empty.
  std::string chat_template_kwargs{};

  /// Above 1, searches for the likeliest sequences with this many beams, instead of sampling.
  int num_beams = 1;
  /// A beam's score is the sum of its logprobs over its length to this power.
  double length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::when_behind;

  // At most one of these constrains the output. docs/constraints.md has their syntax and limits.
  std::optional<std::string> json_schema{};  ///< As JSON text.
  std::optional<std::string> regex{};        ///< Matches the whole output.
  std::optional<std::string> grammar{};      ///< GBNF, starting at the rule `root`.

  /// Requests share cached prefixes only if their salts are equal. Give each user their own, so
  /// that neither `cached_tokens` nor timing tells one what another has sent.
  std::string cache_salt{};
  /// False computes the whole prompt, whatever the prefix cache holds.
  bool cache_prompt = true;

  /// Whether the tokenizer's special tokens, such as BOS, go around the prompt. Unset, a text gets
  /// them, and a chat has only those that its template writes. Ids never get them.
  std::optional<bool> add_special_tokens{};
  /// Cuts the prompt to this many tokens, keeping those of `add_special_tokens`. -1 is as many as
  /// leave the context room for `max_tokens`. Unset never cuts.
  std::optional<int> truncate_prompt_tokens{};
  TruncationSide truncation_side = TruncationSide::left;

  /// Each ends the output as an end-of-sequence token does, but even with `ignore_eos`.
  std::vector<Token> stop_token_ids{};
  /// If there are any, no other token is generated.
  std::vector<Token> allowed_token_ids{};
  /// The output never has the tokens of one of these texts, or of a space and one of them.
  std::vector<std::string> bad_words{};

  /// The text keeps the stop string or token that ended it.
  bool include_stop_str_in_output = false;
  /// False spells special tokens in the text.
  bool skip_special_tokens = true;
  /// Drops the space that some tokenizers, such as Llama 2's, put before a text's first word.
  /// Unset, a chat's reply drops it, and a prompt's continuation keeps it after any text.
  std::optional<bool> drop_leading_space{};

  /// Scores these in place of generating. Each gives a choice, in order, with its `logprobs` and
  /// their sum as `score`. A text follows the prompt exactly, so start it with any space it needs.
  std::vector<TextOrTokens> continuations{};
  /// The reply carries on from the content of the last message, in place of starting a new turn.
  bool continue_final_message = false;
  /// The text after the output, which then fills the gap between `prompt` and this. It takes a
  /// model that was trained to fill in the middle.
  std::optional<std::string> suffix{};

  /// What a chat's reply may call. Every call that it returns passes its tool's schema.
  std::vector<Tool> tools{};
  ToolChoice tool_choice{};
  /// False ends the reply after its first call.
  bool parallel_tool_calls = true;
  /// Closes a chat model's reasoning after this many tokens. Unset leaves that to the model.
  std::optional<int> max_reasoning_tokens{};

  /// Drops a chat's oldest exchanges, if it would leave its reply too little of the context.
  bool truncate_messages = false;
  /// Lower goes first, and may take the place of a request that is running.
  int priority = 0;
  /// Adds a `Delta` with `prompt_progress` for each step that computes some of the prompt.
  bool report_progress = false;
};

}  // namespace cria
