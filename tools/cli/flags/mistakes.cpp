#include "tools/cli/flags/mistakes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <vector>

#include "engine/base/quote.h"
#include "tools/cli/flags/names.h"
#include "tools/cli/spelling.h"

namespace cria::cli {
namespace {

/// A negative number is none, nor is the "-" of standard input.
bool looks_like_flag(const std::string& word) {
  return word.size() > 1 && word[0] == '-' &&
         std::isdigit(static_cast<unsigned char>(word[1])) == 0;
}

std::vector<std::string> commands_with(const CLI::App& app, const std::string& flag) {
  std::vector<std::string> names;
  for (const CLI::App* command : commands_of(app)) {
    if (command->get_option_no_throw(flag) != nullptr) names.push_back(command->get_name());
  }
  return names;
}

std::string help_for(const CLI::App& command) {
  return command.get_parent() == nullptr ? "cria --help" : "cria " + command.get_name() + " --help";
}

std::string describe_command(const CLI::App& app, const std::string& word) {
  // What other programs call them.
  static const std::map<std::string, std::string> synonyms = {
      {"run", "chat"},  {"download", "pull"}, {"ls", "list"},          {"models", "list"},
      {"show", "info"}, {"help", "--help"},   {"version", "--version"}};
  std::vector<std::string> names;
  for (const CLI::App* command : commands_of(app)) names.push_back(command->get_name());
  const std::optional<std::string> meant =
      synonyms.contains(word) ? synonyms.at(word) : nearest_name(word, names);
  return fmt::format("unknown command {}; {}", quote(word),
                     meant ? fmt::format("did you mean {}?", *meant)
                           : fmt::format("the commands are {}", fmt::join(names, ", ")));
}

std::string describe_flag(const CLI::App& app, const CLI::App& command, const std::string& word) {
  // The value may be a secret.
  const std::string flag = word.substr(0, word.find('='));
  const std::string unknown = "unknown flag " + quote(flag);
  if (flag.find(' ') != flag.npos)
    return unknown + "; put -- before a text that starts with a dash";
  if (const std::vector<std::string> others = commands_with(app, flag); !others.empty()) {
    if (&command == &app) return fmt::format("{} goes after the command", flag);
    if (command.get_name() == "pull" && (flag == "-m" || flag == "--model"))
      return fmt::format("pull takes its model without {}: cria pull MODEL", flag);
    return fmt::format("{} is a flag of {}, not of {}; see {}", flag, fmt::join(others, ", "),
                       command.get_name(), help_for(command));
  }
  const std::optional<std::string> meant = nearest_name(flag, long_flags_of(command));
  return meant ? fmt::format("{}; did you mean {}?", unknown, *meant)
               : fmt::format("{}; see {}", unknown, help_for(command));
}

std::string describe_operand(const CLI::App& command, const std::string& word) {
  if (command.get_option_no_throw("--model") != nullptr &&
      std::ranges::none_of(command.get_options(), &CLI::Option::get_positional)) {
    return fmt::format("unexpected {}; a model goes after -m: cria {} -m MODEL", quote(word),
                       command.get_name());
  }
  const bool takes_text = std::ranges::any_of(command.get_options(), [](const CLI::Option* option) {
    const std::string name = option->get_name();
    return name == "PROMPT" || name == "MESSAGE" || name == "TEXT";
  });
  return fmt::format(
      "unexpected {}; {}", quote(word),
      takes_text ? "put quotes around a text of several words" : "see " + help_for(command));
}

}  // namespace

std::optional<std::string> describe_unknown_word(const CLI::App& app) {
  std::vector<std::string> words = app.remaining(/*recurse=*/true);
  const auto mark = std::ranges::find(words, "--");
  const auto flag = std::find_if(words.begin(), mark, looks_like_flag);
  const auto operand = std::ranges::find_if(words, [](const auto& word) { return word != "--"; });
  if (operand == words.end()) return std::nullopt;
  if (app.get_subcommands().empty()) {
    return flag == operand ? describe_flag(app, app, *flag) : describe_command(app, *operand);
  }
  const CLI::App& command = *app.get_subcommands().front();
  if (flag == mark) return describe_operand(command, *operand);
  const bool is_before_command = std::ranges::count(app.remaining(), *flag) > 0;
  return describe_flag(app, is_before_command ? app : command, *flag);
}

}  // namespace cria::cli
