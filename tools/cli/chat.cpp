#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <tuple>

#include "cria/hub.h"
#include "tools/cli/chat/conversation.h"
#include "tools/cli/chat/line_reader.h"
#include "tools/cli/chat/slash_commands.h"
#include "tools/cli/commands.h"
#include "tools/cli/prompt_file.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

/// Whether standard input is a pipe, a socket or a file. A terminal is not, nor a closed stream.
bool has_piped_input() {
  struct stat input{};
  return fstat(STDIN_FILENO, &input) == 0 && !S_ISCHR(input.st_mode);
}

/// The question goes last, where a model heeds it best.
std::string with_piped_context(const std::string& message) {
  const std::string context = has_piped_input() ? read_prompt_file("-") : "";
  if (is_blank(context) && is_blank(message)) {
    throw Error(ErrorCode::invalid_request,
                "MESSAGE is empty; leave it out to hold a conversation");
  }
  if (is_blank(context)) return message;
  return is_blank(message) ? context : context + "\n\n" + message;
}

/// OWNER/REPO or OWNER/REPO:TAG. So is "and/or", so this is cause for no more than a hint.
bool looks_like_hub_name(std::string_view text) {
  const auto is_in_names = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("-_./:").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  return std::ranges::count(text, '/') == 1 && text.front() != '/' && text.back() != '/' &&
         std::ranges::all_of(text, is_in_names);
}

int answer_once(Conversation& conversation, const std::string& message, bool wants_json) {
  const std::optional<FinishReason> ending = conversation.answer(message, /*typed=*/false);
  const bool is_unfinished = wants_json && ending == FinishReason::length;
  if (is_unfinished) console::report("the JSON is unfinished");
  return !ending || ending == FinishReason::invalid || is_unfinished ? 1 : 0;
}

int answer_piped_lines(Conversation& conversation, LineReader& input) {
  bool all_answered = true;
  while (const std::optional<std::string> message = input.next()) {
    all_answered = conversation.answer(*message, /*typed=*/false) && all_answered;
  }
  return all_answered ? 0 : 1;
}

int converse(Conversation& conversation, LineReader& input) {
  console::report("/help lists the commands; Ctrl-C stops a reply, and Ctrl-D leaves");
  while (const std::optional<std::string> text = input.next()) {
    if (!is_meant_as_command(*text)) {
      conversation.answer(*text, /*typed=*/true);
    } else if (!obey_slash_command(*text, conversation)) {
      break;
    }
  }
  return 0;
}

int load_and_chat(const Arguments& arguments) {
  if (arguments.model.name == hub::kDefaultModel && looks_like_hub_name(arguments.operand)) {
    console::report(fmt::format("{0} is taken as a message; for a model, use cria chat -m {0}",
                                arguments.operand));
  }
  const std::string message = arguments.is_message ? with_piped_context(arguments.operand) : "";
  console::Notices notices;
  const auto require_template = [&](const std::filesystem::path& preview) {
    const Request trial = trial_of(arguments.request);
    std::ignore = Tokenizer(preview, arguments.engine.chat_template)
                      .render_chat(trial.messages, trial.chat_template_kwargs);
  };
  Engine engine =
      console::open_engine(arguments.model, notices.attach(arguments.engine), require_template);
  Conversation conversation(engine, arguments.request, arguments.json);
  conversation.check();
  notices.show();

  if (arguments.is_message) {
    return answer_once(conversation, message, arguments.request.json_schema.has_value());
  }
  LineReader input;
  return input.on_terminal() ? converse(conversation, input)
                             : answer_piped_lines(conversation, input);
}

}  // namespace

int run_chat(const Arguments& arguments) {
  try {
    return load_and_chat(arguments);
  } catch (const Error& error) {
    // The library's advice is for a program, which can send a prompt.
    constexpr std::string_view kCause = "this model has no chat template";
    if (std::string_view(error.what()).find(kCause) == std::string_view::npos) throw;
    throw Error(
        error.code(),
        fmt::format(
            "{}; continue a text with cria generate, or give it one with --chat-template-file",
            kCause));
  }
}

}  // namespace cria::cli
