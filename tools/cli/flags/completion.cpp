#include "tools/cli/flags/completion.h"

#include <fmt/format.h>

#include <map>
#include <span>
#include <utility>

#include "cria/hub.h"
#include "tools/cli/flags/names.h"
#include "tools/console/console.h"

namespace cria::cli {
namespace {

struct Completions {
  std::map<std::string, std::string> descriptions;  // by word
  bool may_be_path = false;
};

bool takes_value(const CLI::Option* option) {
  return option != nullptr && option->get_items_expected_max() > 0;
}

std::vector<std::string> known_values(const CLI::Option& option) {
  // The engine judges these, so the parser does not know them.
  static const std::map<std::string, std::vector<std::string>> by_flag = {
      {"--activations", {"auto", "f32"}},
      {"--device", {"auto", "cpu", "cuda"}},
      {"--draft", {"lookup"}},
      {"--dtype", {"auto", "bf16", "f16"}},
      {"--kv-dtype", {"auto", "int8"}},
      {"--quantize", {"int4", "int8"}},
      {"--tool-choice", {"auto", "none", "required"}}};
  if (by_flag.contains(option.get_name())) return by_flag.at(option.get_name());
  // Such as TEXT:{left,right}.
  const std::string type = option.get_type_name();
  const size_t start = type.find('{');
  if (start == type.npos) return {};
  return CLI::detail::split(type.substr(start + 1, type.find('}') - start - 1), ',');
}

Completions values_of(const CLI::Option& option) {
  const std::string kind = option.nonpositional() ? option.get_type_name() : option.get_name();
  const bool is_model = kind.starts_with("MODEL");
  Completions found{.may_be_path = is_model || kind == "FILE"};
  for (const std::string& value : known_values(option)) found.descriptions[value];
  if (!is_model) return found;
  for (const hub::CachedModel& model : hub::cached_models()) {
    // A file's name may hold what would end this line or its first field.
    if (model.name.find_first_of("\t\n") == std::string::npos) found.descriptions[model.name];
  }
  return found;
}

/// `before` are the words between the command and the one that is being typed.
Completions complete_argument(const CLI::App& command, std::span<const std::string> before,
                              const std::string& typed) {
  const CLI::Option* awaiting = nullptr;
  bool takes_flags = true;
  bool has_operand = false;
  for (const std::string& word : before) {
    if (std::exchange(awaiting, nullptr) != nullptr) continue;
    if (!takes_flags || word.size() < 2 || word[0] != '-') {
      has_operand = true;
    } else if (word == "--") {
      takes_flags = false;
    } else if (const CLI::Option* option = command.get_option_no_throw(word); takes_value(option)) {
      awaiting = option;
    }
  }
  if (awaiting != nullptr) return values_of(*awaiting);

  Completions found;
  for (const CLI::Option* option : command.get_options()) {
    if (takes_flags && typed.starts_with('-')) {
      for (const std::string& name : option->get_lnames()) {
        found.descriptions["--" + name] = option->get_description();
      }
    } else if (!has_operand && !option->nonpositional()) {
      return values_of(*option);
    }
  }
  return found;
}

Completions complete(const CLI::App& app, std::span<const std::string> before,
                     const std::string& typed) {
  if (before.empty() && typed.starts_with('-')) return complete_argument(app, {}, typed);
  Completions found;
  for (const CLI::App* command : commands_of(app)) {
    if (before.empty()) {
      found.descriptions[command->get_name()] = command->get_description();
    } else if (command->get_name() == before.front()) {
      return complete_argument(*command, before.subspan(1), typed);
    }
  }
  return found;
}

}  // namespace

void print_completions(const CLI::App& app, std::vector<std::string> words) {
  if (words.empty()) words.emplace_back();
  std::string typed = words.back();
  words.pop_back();
  std::string flag_part;  // of --flag=value
  if (const size_t equals = typed.find('='); typed.starts_with("--") && equals != typed.npos) {
    words.push_back(typed.substr(0, equals));
    flag_part = typed.substr(0, equals + 1);
    typed.erase(0, equals + 1);
  }
  const Completions found = complete(app, words, typed);
  std::string lines;
  for (const auto& [word, description] : found.descriptions) {
    if (word.starts_with(typed)) lines += fmt::format("{}{}\t{}\n", flag_part, word, description);
  }
  console::print(lines.empty() && found.may_be_path ? "files\n" : "words\n" + lines);
}

}  // namespace cria::cli
