#include "tools/cli/arguments.h"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "engine/base/json_writer.h"
#include "tools/cli/flags/completion.h"
#include "tools/cli/flags/mistakes.h"
#include "tools/cli/flags/request_flags.h"
#include "tools/cli/flags/server_flags.h"
#include "tools/cli/prompt_file.h"
#include "tools/console/engine_flags.h"

namespace cria::cli {
namespace {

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

void add_chat_flags(CLI::App& command, Arguments& arguments) {
  Request& request = arguments.request;
  command.add_option_function<std::string>(
      "MESSAGE",
      [&](const std::string& text) {
        arguments.operand = text;
        arguments.is_message = true;
      },
      "Answer this and leave; piped input goes before it");
  add_system_flag(command, request);
  add_template_flags(command, request, command.option_defaults()->get_group());
  command.add_flag("--json", arguments.json, "Print each reply's result object");
  add_ending_flags(command, request);
  add_decoding_flags(command, request);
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
    if (std::ranges::all_of(sources, &CLI::Option::empty)) {
      throw CLI::RequiredError(
          name + " or --prompt-file is required; --prompt-file - reads standard input",
          CLI::ExitCodes::RequiredError);
    }
  });
}

void add_generate_flags(CLI::App& command, Arguments& arguments) {
  Request& request = arguments.request;
  add_text_operand(command, "PROMPT", "The text to continue", arguments.operand,
                   add_messages_flags(command, request));
  add_reply_flags(command, request);
  add_prompt_flags(command, request);
  add_ending_flags(command, request);
  add_output_flags(command, request);
  command.add_flag("--report-progress", request.report_progress,
                   "Say on standard error how much of the prompt has been read");
  command.add_flag("--json", arguments.json,
                   "Print the result object, as --logprobs, --echo, --id and --tools do too");
  command.add_option_function<std::string>(
      "--id", [&](const std::string& text) { arguments.id = write_json_string(text); },
      "Copied to the result");
  add_scoring_flag(command, request);
  add_decoding_flags(command, request);
}

void add_batch_flags(CLI::App& command, Arguments& arguments) {
  command
      .add_option(
          "FILE", arguments.operand,
          "One request a line, in cria's keys or OpenAI's batch format; - is standard input")
      ->required();
  command
      .add_option("-o,--output", arguments.output,
                  "Write the results here; if it has some, run only the other lines")
      ->type_name("FILE");
  command.option_defaults()->group("Defaults for lines that lack the key");
  Request& request = arguments.request;
  add_ending_flags(command, request);
  add_output_flags(command, request);
  add_prompt_flags(command, request);
  add_scoring_flag(command, request);
  add_reply_flags(command, request);
  add_decoding_flags(command, request);
}

void add_explain_flags(CLI::App& command, Arguments& arguments) {
  Request& request = arguments.request;
  const auto messages = add_messages_flags(command, request);
  add_text_operand(command, "PROMPT", "The text before the token", arguments.operand, messages);
  CLI::Option* chat = command.add_flag("--chat", arguments.is_message,
                                       "Take PROMPT as a user's message, and explain the reply");
  chat->excludes(messages[0], messages[1]);
  add_system_flag(command, request)->needs(chat);
  command.add_option("--rows", arguments.rows, "How many tokens to show")
      ->capture_default_str()
      ->check(CLI::Range(1, 1000));
  add_reply_flags(command, request);
  add_prompt_flags(command, request);
  add_sampling_flags(command, request);
  add_constraint_flags(command, request);
}

void add_check_flags(CLI::App& command, Arguments& arguments) {
  check::Options& options = arguments.check;
  command.preparse_callback([&](size_t) { arguments.model.name.clear(); });
  command.get_option("--model")
      ->description("Also check this model, and time it, not random weights")
      ->default_str("");
  command.get_option("--revision")->needs("--model");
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

void add_tokenize_flags(CLI::App& command, Arguments& arguments) {
  add_text_operand(command, "TEXT", "The text to encode", arguments.operand);
  command.add_flag("--plain", arguments.plain,
                   "Take it as a document: no added token comes from it or is put around it");
}

void add_perplexity_flags(CLI::App& command, Arguments& arguments) {
  command.add_option("FILE", arguments.operand, "UTF-8 text; - is standard input")->required();
  command
      .add_option("--against", arguments.against,
                  "Compare with this model, without --quantize or --kv-dtype")
      ->type_name("MODEL");
  command.add_flag("--json", arguments.json, "Print one JSON object");
  command.get_option("--max-context")->description("The tokens in a window; 0 is up to 2048");
}

void add_serve_flags(CLI::App& command, Arguments& arguments) {
  add_server_flags(command, arguments.server);
  // A server has the GPU to itself, so its cache takes most of the free memory.
  constexpr double kServersShare = 0.85;
  command.get_option("--cache-share")->default_str(CLI::detail::to_string(kServersShare));
  command.preparse_callback([&](size_t) { arguments.engine.cache_share = kServersShare; });
}

void add_pull_flags(CLI::App& command, Arguments& arguments) {
  command.add_option("MODEL", arguments.model.name, "A Hub name: OWNER/REPO[:Q4_K_M]")->required();
  console::add_revision_flag(command, arguments.model);
}

void add_commands(CLI::App& app, Arguments& arguments) {
  const auto plain = [&](Command command, const char* name, const char* help) -> CLI::App& {
    return *app.add_subcommand(name, help)->callback([&arguments, command] {
      arguments.command = command;
    });
  };
  const auto with_model = [&](Command command, const char* name, const char* help) -> CLI::App& {
    CLI::App& added = plain(command, name, help);
    console::add_model_flags(added, arguments.model, arguments.engine);
    return added;
  };
  const auto with_engine = [&](Command command, const char* name, const char* help) -> CLI::App& {
    CLI::App& added = with_model(command, name, help);
    console::add_engine_flags(added, arguments.engine);
    add_chat_template_flag(added, arguments.engine);
    return added;
  };
  using enum Command;
  add_generate_flags(with_engine(generate, "generate", "Stream a prompt's continuation"),
                     arguments);
  add_chat_flags(with_engine(chat, "chat", "Answer a message, or hold a conversation"), arguments);
  add_batch_flags(
      with_engine(batch, "batch", "Run a file of JSON requests, printing a result a line"),
      arguments);
  add_tokenize_flags(
      with_model(tokenize, "tokenize", "Print the ids of a text, as a prompt would have them"),
      arguments);
  add_explain_flags(
      with_engine(explain, "explain", "Show the next token's odds and what each filter cuts"),
      arguments);
  with_engine(info, "info", "Say what a model needs and whether it fits; loads no weights")
      .add_flag("--json", arguments.json, "Print one JSON object");
  add_perplexity_flags(
      with_engine(perplexity, "perplexity", "Measure how well a model predicts a text"), arguments);
  add_check_flags(with_model(check, "check", "Prove this machine: answers, then speed"), arguments);
  add_serve_flags(with_engine(serve, "serve", "Answer OpenAI, Anthropic and Ollama clients"),
                  arguments);
  add_pull_flags(plain(pull, "pull", "Download a model, and print its path"), arguments);
  plain(list, "list", "List the downloaded models that cria can run")
      .add_flag("--json", arguments.json, "Print one JSON object a model");
  plain(completion, "completion", "Print the script that completes commands in a shell")
      .add_option("SHELL", arguments.operand, "The shell that will read it")
      ->check(CLI::IsMember({"bash", "zsh", "fish"}))
      ->required();
  for (CLI::App* command : app.get_subcommands({})) console::check_numbers(*command);
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  Arguments arguments;
  CLI::App app("Generates text from LLaMA-style models: GGUF files and Hugging Face checkpoints.",
               "cria");
  app.set_version_flag("--version", "cria " CRIA_VERSION);
  app.require_subcommand(0, 1);
  add_commands(app, arguments);
  if (argc > 1 && argv[1] == kCompleteWord) {
    print_completions(app, {argv + 2, argv + argc});
    return std::nullopt;
  }
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty()) throw CLI::CallForHelp();
  } catch (const CLI::Success& asked) {
    app.exit(asked);
    return std::nullopt;
  } catch (const CLI::ParseError&) {
    // An unknown word shifts those after it, so it is the cause of whatever else went wrong.
    if (const auto mistake = describe_unknown_word(app)) throw std::invalid_argument(*mistake);
    throw;
  }
  Request& request = arguments.request;
  if (arguments.command == Command::explain && arguments.is_message) {
    request.messages.push_back({"user", arguments.operand});
  } else if (arguments.command == Command::generate || arguments.command == Command::explain) {
    request.prompt = arguments.operand;
  }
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
