#include "tools/cli/flags/request_flags.h"

#include <algorithm>
#include <functional>

#include "cria/json.h"
#include "engine/base/json.h"
#include "engine/base/json_writer.h"
#include "engine/base/parsing.h"
#include "tools/cli/prompt_file.h"

namespace cria::cli {
namespace {

constexpr const char* kReplyGroup = "Replying to a chat";

/// A request with one key, whose flag takes the same JSON through the same parser.
Request parse_json_flag(const std::string& flag, const std::string& text) {
  std::string key = flag.substr(2);
  std::ranges::replace(key, '-', '_');
  // Parsed alone first, so that the text cannot add keys of its own.
  const JsonDocument value(text, ErrorCode::invalid_request, flag);
  const std::string start = key == "messages" ? "{" : R"({"prompt": "", )";
  return json::parse_request(start + write_json_string(key) + ':' + value.root().text() + '}');
}

/// Adds the flag, and one with "-file" after its name that reads the same text from a file.
std::array<CLI::Option*, 2> add_text_flags(CLI::App& command, const std::string& name,
                                           const char* help, const std::string& group,
                                           const std::function<void(const std::string&)>& set) {
  CLI::Option* flag = command.add_option_function<std::string>(name, set, help)->group(group);
  const auto set_from = [set](const std::string& path) { set(read_prompt_file(path)); };
  CLI::Option* file =
      command.add_option_function<std::string>(name + "-file", set_from, "The same, from a file");
  return {flag, file->type_name("FILE")->excludes(flag)->group(group)};
}

/// CLI11 would wrap a negative or oversized seed around.
uint64_t parse_seed(const std::string& text) {
  const std::optional<uint64_t> seed = parse_number<uint64_t>(text);
  if (!seed) throw CLI::ValidationError("--seed", "expected a whole number from 0 to 2^64 - 1");
  return *seed;
}

/// Takes "1,2,3", and may be repeated.
void add_token_list(CLI::App& command, const char* name, std::vector<Token>& tokens,
                    const char* help) {
  command.add_option(name, tokens, help)->delimiter(',')->allow_extra_args(false)->type_name("IDS");
}

void add_token_rule_flags(CLI::App& command, Request& request) {
  add_token_list(command, "--allowed-token-ids", request.allowed_token_ids,
                 "Generate only these tokens");
  command.add_option("--bad-words", request.bad_words, "Never write this word; may be repeated")
      ->allow_extra_args(false);
}

template <class Member>
std::array<CLI::Option*, 2> add_chat_json_flags(CLI::App& command, const char* name,
                                                Request& request, Member member, const char* help) {
  const auto set = [&request, name, member](const std::string& text) {
    request.*member = parse_json_flag(name, text).*member;
  };
  const auto flags = add_text_flags(command, name, help, kReplyGroup, set);
  flags[0]->type_name("JSON");
  return flags;
}

void add_beam_flags(CLI::App& command, Request& request) {
  const std::string group = "Beam search";
  command.add_option("--num-beams", request.num_beams, "Search with this many beams [1: off]")
      ->group(group);
  command.add_option("--length-penalty", request.length_penalty, "Larger favours longer [1]")
      ->group(group);
  const auto set_rule = [&](const std::string& rule) {
    request.early_stopping = rule == "never"  ? EarlyStopping::never
                             : rule == "true" ? EarlyStopping::at_once
                                              : EarlyStopping::when_behind;
  };
  command.add_option_function<std::string>("--early-stopping", set_rule, "As in transformers")
      ->check(CLI::IsMember({"false", "true", "never"}))
      ->group(group);
}

}  // namespace

void add_sampling_flags(CLI::App& command, Request& request) {
  SamplingOptions& sampling = request.sampling;
  const std::string group = "Sampling (unset: the checkpoint's default, else the one in brackets)";
  const auto add = [&](const char* name, auto& value, const char* help) {
    command.add_option(name, value, help)->group(group);
  };
  add("--temperature", sampling.temperature, "0 or less is greedy [0.6]");
  add("--top-k", sampling.top_k, "Keep the k likeliest tokens [0: off]");
  add("--top-p", sampling.top_p, "Keep the likeliest tokens that make up this mass [0.9]");
  add("--min-p", sampling.min_p, "Keep tokens this likely beside the likeliest [0: off]");
  command
      .add_flag_callback(
          "--temperature-last", [&] { sampling.temperature_last = true; },
          "Apply the temperature after the filters")
      ->group(group);
  add("--repetition-penalty", sampling.repetition_penalty, "Over prompt and output [1: off]");
  add("--frequency-penalty", sampling.frequency_penalty, "For each use in the output [0: off]");
  add("--presence-penalty", sampling.presence_penalty, "For any use in the output [0: off]");
  add("--penalty-window", sampling.penalty_window, "Penalise this many latest tokens [0: off]");
  add("--no-repeat-ngram-size", sampling.no_repeat_ngram_size, "Repeat no run this long [0: off]");
  add("--min-tokens", request.min_tokens, "Do not end before this many tokens [0]");
  command
      .add_option_function<std::string>(
          "--logit-bias",
          [&](const std::string& text) {
            sampling.logit_bias = parse_json_flag("--logit-bias", text).sampling.logit_bias;
          },
          R"(Added to logits, by token id: '{"42": -5}')")
      ->type_name("JSON")
      ->group(group);
  command
      .add_option_function<std::string>(
          "--seed", [&](const std::string& text) { sampling.seed = parse_seed(text); },
          "Makes the draws repeatable [a fresh one]")
      ->type_name("UINT")
      ->group(group);
}

void add_prompt_flags(CLI::App& command, Request& request) {
  add_text_flags(command, "--suffix", "Fill in the gap between the prompt and this text",
                 command.option_defaults()->get_group(),
                 [&](const std::string& text) { request.suffix = text; });
  command.add_flag_callback(
      "--no-add-special-tokens", [&] { request.add_special_tokens = false; },
      "Put no special token, such as BOS, around the prompt");
  command.add_option("--truncate-prompt-tokens", request.truncate_prompt_tokens,
                     "Cut the prompt to this many; -1 leaves room for --max-tokens");
  const auto set_side = [&](const std::string& side) {
    request.truncation_side = side == "left" ? TruncationSide::left : TruncationSide::right;
  };
  command.add_option_function<std::string>("--truncation-side", set_side, "The end to cut [left]")
      ->check(CLI::IsMember({"left", "right"}));
}

void add_scoring_flag(CLI::App& command, Request& request) {
  const auto set = [&](const std::vector<std::string>& texts) {
    request.continuations.assign(texts.begin(), texts.end());
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--continuations", set,
          "Print this text's logprob instead of generating; may be repeated")
      ->allow_extra_args(false);
}

void add_constraint_flags(CLI::App& command, Request& request) {
  const std::string group = "Constraints (at most one)";
  const auto add = [&](const std::string& name, std::optional<std::string>& text,
                       const char* help) {
    add_text_flags(command, name, help, group, [&](const std::string& given) { text = given; });
  };
  add("--json-schema", request.json_schema, "Write JSON that fits this schema");
  add("--regex", request.regex, "Write text that this pattern matches whole");
  add("--grammar", request.grammar, "Write text of this GBNF grammar");
  add_token_rule_flags(command, request);
}

void add_ending_flags(CLI::App& command, Request& request) {
  command.add_option("--max-tokens", request.max_tokens, "Unset runs to the end of the text");
  command.add_option("--stop", request.stop, "End before this text; may be repeated")
      ->allow_extra_args(false);
  command.add_flag("--ignore-eos", request.ignore_eos, "Carry on past the end of the text");
  add_token_list(command, "--stop-token-ids", request.stop_token_ids, "End at these tokens");
  command.add_flag("--include-stop-str-in-output", request.include_stop_str_in_output,
                   "Keep the stop string or token in the text");
  command.add_flag_callback(
      "--no-skip-special-tokens", [&] { request.skip_special_tokens = false; },
      "Spell special tokens in the text");
}

void add_template_flags(CLI::App& command, Request& request, const std::string& group) {
  command
      .add_option("--chat-template-kwargs", request.chat_template_kwargs,
                  R"(Variables for the template: '{"enable_thinking": false}')")
      ->type_name("JSON")
      ->group(group);
  command
      .add_option("--max-reasoning-tokens", request.max_reasoning_tokens,
                  "Close the model's reasoning after this many")
      ->group(group);
}

void add_decoding_flags(CLI::App& command, Request& request) {
  add_sampling_flags(command, request);
  add_beam_flags(command, request);
  add_constraint_flags(command, request);
}

void add_output_flags(CLI::App& command, Request& request) {
  command.add_option("--n", request.n, "The number of continuations");
  command.add_option("--priority", request.priority, "Lower goes first [0]");
  command.add_option("--cache-salt", request.cache_salt,
                     "Share cached prefixes only with this salt");
  command.add_flag_callback(
      "--no-cache-prompt", [&] { request.cache_prompt = false; }, "Reuse no cached prefix");
  command.add_flag_callback(
      "--drop-leading-space", [&] { request.drop_leading_space = true; },
      "Start the text as a chat's reply does");
  command.add_option("--logprobs", request.logprobs,
                     "Report each token's logprob and this many alternatives");
  command.add_flag("--echo", request.echo, "Report the prompt's logprobs");
}

std::array<CLI::Option*, 2> add_messages_flags(CLI::App& command, Request& request) {
  return add_chat_json_flags(command, "--messages", request, &Request::messages,
                             R"(In place of PROMPT: '[{"role": "user", "content": "Hi"}]')");
}

CLI::Option* add_system_flag(CLI::App& command, Request& request) {
  return command.add_option_function<std::string>(
      "--system", [&](const std::string& text) { request.messages = {{"system", text}}; },
      "The system prompt; unset leaves it to the model's template");
}

void add_reply_flags(CLI::App& command, Request& request) {
  command
      .add_flag("--continue-final-message", request.continue_final_message,
                "Carry on from the last message, in place of starting a turn")
      ->group(kReplyGroup);
  command
      .add_flag("--truncate-messages", request.truncate_messages,
                "Drop the oldest exchanges to fit the context")
      ->group(kReplyGroup);
  add_template_flags(command, request, kReplyGroup);
  add_chat_json_flags(command, "--tools", request, &Request::tools, "What the reply may call");
  const auto set_choice = [&](const std::string& text) {
    const std::string value = text.starts_with('{') ? text : write_json_string(text);
    request.tool_choice = parse_json_flag("--tool-choice", value).tool_choice;
  };
  command
      .add_option_function<std::string>("--tool-choice", set_choice,
                                        "auto, none, required, or JSON that names a function")
      ->group(kReplyGroup);
  command
      .add_flag_callback(
          "--no-parallel-tool-calls", [&] { request.parallel_tool_calls = false; },
          "End the reply after its first call")
      ->group(kReplyGroup);
}

}  // namespace cria::cli
