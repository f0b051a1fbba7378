#include "tools/cli/arguments.h"

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <cstring>

#include "cria/json.h"
#include "engine/base/json.h"
#include "engine/base/json_writer.h"
#include "tools/cli/prompt_file.h"
#include "tools/console/engine_flags.h"
#include "tools/server/origins.h"

namespace cria::cli {
namespace {

/// The same JSON as in a request, through the same parser.
std::map<Token, double> parse_logit_bias(const std::string& text) {
  // Parsed alone first, so that the text cannot add keys of its own.
  const JsonDocument biases(text, ErrorCode::invalid_request, "--logit-bias");
  const std::string request = R"({"prompt": "", "logit_bias": )" + biases.root().text() + "}";
  return json::parse_request(request).sampling.logit_bias;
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
          [&](const std::string& text) { sampling.logit_bias = parse_logit_bias(text); },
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
    CLI::Option* flag = command.add_option_function<std::string>(
        name, [&](const std::string& given) { text = given; }, help);
    flag->group(group);
    command
        .add_option_function<std::string>(
            name + "-file", [&](const std::string& path) { text = read_prompt_file(path); },
            "The same, from a file")
        ->type_name("FILE")
        ->excludes(flag)
        ->group(group);
  };
  add("--json-schema", request.json_schema, "Write JSON that fits this schema");
  add("--regex", request.regex, "Write text that this pattern matches whole");
  add("--grammar", request.grammar, "Write text of this GBNF grammar");
}

void add_ending_flags(CLI::App& command, Request& request) {
  command.add_option("--max-tokens", request.max_tokens, "Unset runs to the end of the text");
  command.add_option("--stop", request.stop, "End before this text; may be repeated")
      ->allow_extra_args(false);
  command.add_flag("--ignore-eos", request.ignore_eos, "Carry on past the end of the text");
}

void add_chat_flags(CLI::App& command, Arguments& arguments) {
  Request& request = arguments.request;
  command.add_option_function<std::string>(
      "--system", [&](const std::string& text) { request.messages = {{"system", text}}; },
      "The system prompt; unset leaves it to the model's template");
  command
      .add_option("--chat-template-kwargs", request.chat_template_kwargs,
                  R"(Variables for the template: '{"enable_thinking": false}')")
      ->type_name("JSON");
  command.add_flag("--json", arguments.json, "Print each reply's result object");
}

/// The command's text is its operand or a file's contents.
void add_text_operand(CLI::App& command, const std::string& name, const char* help,
                      std::string& text) {
  CLI::Option* operand = command.add_option(name, text, help);
  const CLI::Option* file =
      command
          .add_option_function<std::string>(
              "--prompt-file", [&](const std::string& path) { text = read_prompt_file(path); },
              "Read " + name + " from a UTF-8 file; - is standard input")
          ->type_name("FILE")
          ->excludes(operand);
  command.parse_complete_callback([=] {
    if (operand->empty() && file->empty()) throw CLI::RequiredError(name + " or --prompt-file");
  });
}

void add_output_flags(CLI::App& command, Arguments& arguments) {
  Request& request = arguments.request;
  add_ending_flags(command, request);
  command.add_option("--n", request.n, "The number of continuations");
  command.add_option("--cache-salt", request.cache_salt,
                     "Share cached prefixes only with this salt");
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
  add("--max-queue", options.max_queue, "The most unfinished requests; more get a 429")
      ->check(CLI::Range(1, 16384));
  add("--max-body", options.max_body, "The largest request, such as 8MiB; larger get a 413")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->check(CLI::Range(size_t{1}, json::kMaxRequestBytes).description(""))
      ->type_name("SIZE");
  add("--drain-seconds", options.drain_seconds, "How long requests may go on after SIGTERM")
      ->check(CLI::Range(0, 86400));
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
    if (command != Command::tokenize) console::add_engine_flags(added, arguments.engine);
    return added;
  };
  CLI::App& generate = add_command(Command::generate, "generate", "Stream a prompt's continuation");
  add_text_operand(generate, "PROMPT", "The text to continue", arguments.operand);
  add_output_flags(generate, arguments);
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

  CLI::App& serve = add_command(Command::serve, "serve", "Answer OpenAI and Ollama clients");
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
  arguments.json |= request.logprobs || request.echo || !arguments.id.empty();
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
