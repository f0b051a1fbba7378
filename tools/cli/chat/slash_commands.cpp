#include "tools/cli/chat/slash_commands.h"

#include <boost/algorithm/string/trim.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "engine/base/quote.h"
#include "tools/cli/spelling.h"
#include "tools/console/console.h"

namespace cria::cli {
namespace {

constexpr std::string_view kChatHelp =
    R"(/clear         Forget the conversation, and keep the system prompt
/system TEXT   Set the system prompt. Alone, show it; with "", remove it
/bye           Leave, as Ctrl-D does
/help          Show this

What you paste is one message. End a line with \ to type another.
Ctrl-C stops a reply, or discards what you have typed.
)";

const std::array<std::string, 7> kSlashCommands = {"/help", "/clear", "/system", "/bye",
                                                   "/exit", "/quit",  "/?"};

struct SlashCommand {
  std::string name;
  std::string argument;
};

SlashCommand split_command(std::string_view text) {
  const std::string_view name = text.substr(0, text.find_first_of(" \t\n"));
  return {std::string(name), boost::algorithm::trim_copy(std::string(text.substr(name.size())))};
}

void handle_system_prompt(const std::string& argument, Conversation& conversation) {
  if (argument.empty()) {
    const std::optional<std::string> prompt = conversation.system_prompt();
    console::report(prompt ? "the system prompt is: " + *prompt
                           : "no system prompt is set; the template may have its own");
    return;
  }
  const bool removes = argument == R"("")";
  const std::string why_not =
      conversation.set_system_prompt(removes ? std::nullopt : std::optional(argument));
  console::report(!why_not.empty() ? "the system prompt is unchanged: " + why_not
                  : removes        ? "removed the system prompt"
                                   : "set the system prompt");
}

}  // namespace

bool is_slash_command(std::string_view text) {
  const auto [name, argument] = split_command(text);
  return name == "/system" || (argument.empty() && std::ranges::count(kSlashCommands, name) > 0);
}

bool is_meant_as_command(std::string_view text) {
  const auto [name, argument] = split_command(text);
  return is_slash_command(text) ||
         (name.starts_with('/') && argument.empty() && nearest_name(name, kSlashCommands));
}

bool obey_slash_command(std::string_view text, Conversation& conversation) {
  const auto [name, argument] = split_command(text);
  if (name == "/bye" || name == "/exit" || name == "/quit") return false;
  if (name == "/help" || name == "/?") {
    console::show(kChatHelp);
  } else if (name == "/clear") {
    conversation.clear();
    console::report("forgot the conversation");
  } else if (name == "/system") {
    handle_system_prompt(argument, conversation);
  } else {
    console::report(fmt::format(
        "unknown command {}; did you mean {}? To send it as a message, put a space before it",
        quote(name), nearest_name(name, kSlashCommands).value_or("/help")));
  }
  return true;
}

}  // namespace cria::cli
