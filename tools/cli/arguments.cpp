#include "tools/cli/arguments.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <functional>

#include "cria/json.h"
#include "engine/base/json.h"
#include "engine/base/json_writer.h"
#include "tools/cli/prompt_file.h"
#include "tools/console/engine_flags.h"
#include "tools/server/origins.h"

namespace cria::cli {
namespace {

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
  uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seed);
  if (error != std::errc() || end != text.data() + text.size()) {
    throw CLI::ValidationError("--seed", "expected a whole number from 0 to 2^64 - 1");
  }
  return seed;
}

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

void add_chat_template_flag(CLI::App& command, EngineOptions& options) {
  const auto read = [&](const std::string& path) {
    // Jinja drops one final line break, as reading the file has.
    options.chat_template = read_prompt_file(path) + '\n';
    if (options.chat_template == "\n")
      throw CLI::ValidationError("--chat-template-file", "the file is empty");
  };
  command
      .add_option_function<std::string>("--chat-template-file", read,
                                        "A Jinja template in place of the checkpoint's")
      ->type_name("FILE")
      ->group(command.get_option("--max-context")->get_group());
}

/// Returns the flags that give the messages.
std::array<CLI::Option*, 2> add_reply_flags(CLI::App& command, Request& request) {
  const std::string group = "Replying to a chat";
  const auto add_json = [&](const char* name, auto member, const char* help) {
    const auto flags =
        add_text_flags(command, name, help, group, [&, name, member](const std::string& text) {
          request.*member = parse_json_flag(name, text).*member;
        });
    flags[0]->type_name("JSON");
    return flags;
  };
  const auto messages = add_json("--messages", &Request::messages,
                                 R"(In place of PROMPT: '[{"role": "user", "content": "Hi"}]')");
  command
      .add_flag("--continue-final-message", request.continue_final_message,
                "Carry on from the last message, in place of starting a turn")
      ->group(group);
  command
      .add_flag("--truncate-messages", request.truncate_messages,
                "Drop the oldest exchanges to fit the context")
      ->group(group);
  add_template_flags(command, request, group);
  add_json("--tools", &Request::tools, "What the reply may call; implies --json");
  const auto set_choice = [&](const std::string& text) {
    const std::string value = text.starts_with('{') ? text : write_json_string(text);
    request.tool_choice = parse_json_flag("--tool-choice", value).tool_choice;
  };
  command
      .add_option_function<std::string>("--tool-choice", set_choice,
                                        "auto, none, required, or JSON that names a function")
      ->group(group);
  command
      .add_flag_callback(
          "--no-parallel-tool-calls", [&] { request.parallel_tool_calls = false; },
          "End the reply after its first call")
      ->group(group);
  return messages;
}

void add_chat_flags(CLI::App& command, Arguments& arguments) {
  Request& request = arguments.request;
  command.add_option_function<std::string>(
      "--system", [&](const std::string& text) { request.messages = {{"system", text}}; },
      "The system prompt; unset leaves it to the model's template");
  add_template_flags(command, request, command.option_defaults()->get_group());
  command.add_flag("--json", arguments.json, "Print each reply's result object");
}

/// The command's text is its operand or a file's contents, unless it is given one of `instead`.
void add_text_operand(CLI::App& command, const std::string& name, const char* help,
                      std::string& text, std::span<CLI::Option* const> instead = {}) {
  CLI::Option* operand = command.add_option(name, text, help);
  CLI::Option* file =
      command
          .add_option_function<std::string>(
              "--prompt-file", [&](const std::string& path) { text = read_prompt_file(path); },
              "Read " + name + " from a UTF-8 file; - is standard input")
          ->type_name("FILE")
          ->excludes(operand);
  std::vector<const CLI::Option*> sources{operand, file};
  for (CLI::Option* other : instead) sources.push_back(other->excludes(operand)->excludes(file));
  command.parse_complete_callback([=] {
    if (std::ranges::all_of(sources, &CLI::Option::empty))
      throw CLI::RequiredError(name + " or --prompt-file");
  });
}

void add_output_flags(CLI::App& command, Arguments& arguments) {
  Request& request = arguments.request;
  add_ending_flags(command, request);
  command.add_option("--n", request.n, "The number of continuations");
  command.add_option("--priority", request.priority, "Lower goes first [0]");
  command.add_flag("--report-progress", request.report_progress,
                   "Say on standard error how much of the prompt has been read");
  command.add_option("--cache-salt", request.cache_salt,
                     "Share cached prefixes only with this salt");
  command.add_flag_callback(
      "--no-cache-prompt", [&] { request.cache_prompt = false; }, "Reuse no cached prefix");
  command.add_flag_callback(
      "--drop-leading-space", [&] { request.drop_leading_space = true; },
      "Start the text as a chat's reply does");
  command.add_flag("--json", arguments.json, "Print the result object");
  command.add_option("--logprobs", request.logprobs,
                     "Report each token's logprob and this many alternatives; implies --json");
  command.add_flag("--echo", request.echo, "Report the prompt's logprobs; implies --json");
  command.add_option_function<std::string>(
      "--id", [&](const std::string& text) { arguments.id = write_json_string(text); },
      "Copied to the result; implies --json");
}

void add_check_flags(CLI::App& command, Arguments& arguments) {
  check::Options& options = arguments.check;
  console::add_model_flags(command, options.model_name, arguments.engine);
  command.get_option("--model")->description(
      "Also check this model, and time it, not random weights");
  console::add_device_flags(command, arguments.engine);
  // Otherwise a mistyped value would show only at the end, as a failed check.
  command.get_option("--dtype")->check(CLI::IsMember({"auto", "bf16", "f16"}).description(""));
  command.add_option("--seconds", options.seconds, "The time for measuring speed; 0 is none")
      ->capture_default_str()
      ->check(CLI::Range(0.0, 3600.0));
  command.add_option("--only", options.only, "Run only the checks whose names start with these")
      ->delimiter(',');
  command.add_flag("--json", arguments.json, "Print one JSON object");
}

/// An empty key is more likely a missing secret than a wish to let everyone in.
std::string parse_api_key(const std::string& source, const std::string& text) {
  // A secret made from a file often ends in a newline.
  const std::string key = CLI::detail::trim_copy(text);
  if (key.empty()) throw CLI::ValidationError(source, "the key is empty");
  if (!std::ranges::all_of(key, [](char c) { return c > ' ' && c <= '~'; })) {
    throw CLI::ValidationError(source, "the key must be ASCII, with no spaces");
  }
  return key;
}

void add_server_flags(CLI::App& command, server::Options& options) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->capture_default_str();
  };
  add("--host", options.host, "The address to listen on; 0.0.0.0 is every IPv4 one");
  add("--port", options.port, "0 takes any that is free")->check(CLI::Range(0, 65535));
  add("--model-name", options.model_name, "The model's name in replies; unset, that of -m");
  add("--embedding-model", options.embedding_model, "A second model, which serves embeddings");
  add("--embedding-kv-tokens", options.embedding_kv_tokens, "Its cache, and its longest text")
      ->check(CLI::PositiveNumber.description(""))
      ->needs("--embedding-model");
  add("--max-queue", options.max_queue, "The most unfinished requests; more get a 429")
      ->check(CLI::Range(1, 16384));
  add("--max-body", options.max_body, "The largest request, such as 8MiB; larger get a 413")
      ->transform(console::size_in_bytes)
      ->check(CLI::Range(size_t{1}, json::kMaxRequestBytes).description(""))
      ->type_name("SIZE");
  add("--max-buffered", options.max_buffered, "The most memory in bodies and replies, together")
      ->transform(console::size_in_bytes)
      ->type_name("SIZE");
  add("--drain-seconds", options.drain_seconds, "How long requests may go on after SIGTERM")
      ->check(CLI::Range(0, 86400));
  command.add_flag_callback(
      "--no-request-log", [&] { options.logs_requests = false; }, "Write no line for each request");
  command
      .add_option("--allow-origin", options.allowed_origins,
                  "Admit web pages of this origin, such as https://*.example.com; may be repeated")
      ->allow_extra_args(false)
      ->transform([](const std::string& text) {
        try {
          return server::parse_origin_pattern(text);
        } catch (const std::invalid_argument& error) {
          throw CLI::ValidationError(error.what());
        }
      })
      ->type_name("ORIGIN");
  const CLI::Option* flag = command.add_option(
      "--api-key", options.api_key, "Clients must send this bearer token; unset, $CRIA_API_KEY");
  // CLI11's own reading of the environment would take an empty value for none.
  command.parse_complete_callback([&options, flag] {
    if (!flag->empty()) {
      options.api_key = parse_api_key("--api-key", options.api_key);
    } else if (const char* key = std::getenv("CRIA_API_KEY")) {
      options.api_key = parse_api_key("CRIA_API_KEY", key);
    }
  });
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Generates text from LLaMA-style models: GGUF files and Hugging Face checkpoints.",
               "cria");
  app.set_version_flag("--version", "cria " CRIA_VERSION);
  app.require_subcommand(0, 1);

  const auto add_command = [&](Command command, const char* name, const char* help) -> CLI::App& {
    CLI::App& added = *app.add_subcommand(name, help);
    added.callback([&arguments, command] { arguments.command = command; });
    if (command == Command::check) return added;
    console::add_model_flags(added, arguments.model, arguments.engine);
    if (command == Command::tokenize) return added;
    console::add_engine_flags(added, arguments.engine);
    add_chat_template_flag(added, arguments.engine);
    return added;
  };
  CLI::App& generate = add_command(Command::generate, "generate", "Stream a prompt's continuation");
  add_text_operand(generate, "PROMPT", "The text to continue", arguments.operand,
                   add_reply_flags(generate, arguments.request));
  add_prompt_flags(generate, arguments.request);
  add_output_flags(generate, arguments);
  add_scoring_flag(generate, arguments.request);
  add_sampling_flags(generate, arguments.request);
  add_beam_flags(generate, arguments.request);
  add_constraint_flags(generate, arguments.request);

  CLI::App& chat = add_command(Command::chat, "chat", "Hold a conversation, a message a line");
  add_chat_flags(chat, arguments);
  add_ending_flags(chat, arguments.request);
  add_sampling_flags(chat, arguments.request);
  add_beam_flags(chat, arguments.request);
  add_constraint_flags(chat, arguments.request);

  add_command(Command::batch, "batch", "Run a file of JSON requests, printing a result a line")
      .add_option("FILE", arguments.operand, "One request a line; - is standard input")
      ->required();

  CLI::App& tokenize = add_command(Command::tokenize, "tokenize",
                                   "Print the ids of a text, as a prompt would have them");
  add_text_operand(tokenize, "TEXT", "The text to encode", arguments.operand);
  tokenize.add_flag("--plain", arguments.plain,
                    "Take it as a document: no added token comes from it or is put around it");

  CLI::App& explain = add_command(Command::explain, "explain",
                                  "Show the next token's odds and what each filter cuts");
  add_text_operand(explain, "PROMPT", "The text before the token", arguments.operand);
  explain.add_option("--rows", arguments.rows, "How many tokens to show")
      ->capture_default_str()
      ->check(CLI::Range(1, 1000));
  add_prompt_flags(explain, arguments.request);
  add_sampling_flags(explain, arguments.request);
  add_constraint_flags(explain, arguments.request);

  add_command(Command::info, "info", "Say what a model needs and whether it fits; loads no weights")
      .add_flag("--json", arguments.json, "Print one JSON object");

  CLI::App& perplexity =
      add_command(Command::perplexity, "perplexity", "Measure how well a model predicts a text");
  perplexity.add_option("FILE", arguments.operand, "UTF-8 text; - is standard input")->required();
  perplexity
      .add_option("--against", arguments.against, "Compare with this model, without --quantize")
      ->type_name("MODEL");
  perplexity.add_flag("--json", arguments.json, "Print one JSON object");
  perplexity.get_option("--max-context")->description("The tokens in a window; 0 is up to 2048");

  add_check_flags(add_command(Command::check, "check", "Prove this machine: answers, then speed"),
                  arguments);

  CLI::App& serve =
      add_command(Command::serve, "serve", "Answer OpenAI, Anthropic and Ollama clients");
  add_server_flags(serve, arguments.server);
  // A server has the GPU to itself, so its cache takes most of the free memory.
  constexpr double kServersShare = 0.85;
  serve.get_option("--cache-share")->default_str(CLI::detail::to_string(kServersShare));
  serve.preparse_callback([&](size_t) { arguments.engine.cache_share = kServersShare; });

  for (CLI::App* command : app.get_subcommands({})) console::check_numbers(*command);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::CallForHelp();
  } catch (const CLI::Success& asked) {
    app.exit(asked);
    return std::nullopt;
  }
  Request& request = arguments.request;
  request.prompt = arguments.operand;
  arguments.json |=
      request.logprobs || request.echo || !arguments.id.empty() || !request.tools.empty();
  return arguments;
}

void hide_api_key(std::span<char*> words) {
  constexpr std::string_view kFlag = "--api-key";
  for (size_t i = 0; i < words.size(); ++i) {
    const std::string_view word = words[i];
    if (!word.starts_with(kFlag)) continue;
    if (word == kFlag && i + 1 == words.size()) return;
    char* key = word == kFlag ? words[++i] : words[i] + kFlag.size() + 1;
    std::fill_n(key, std::strlen(key), '*');
  }
}

}  // namespace cria::cli
