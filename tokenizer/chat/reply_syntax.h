#pragma once

// How a model writes reasoning and calls of tools, as its chat template shows.

#include <compare>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace cria::chat {

/// `open`, the thoughts, `before_close`, `close`, `gap`, and then the reply.
struct ReasoningSyntax {
  std::string open = "<think>";
  std::string close = "</think>";
  // These three are white space.
  std::string after_open = "\n";
  std::string before_close = "\n";
  std::string gap = "\n\n";

  auto operator<=>(const ReasoningSyntax&) const = default;
};

/// Where in a reply a prompt ends.
enum class ReplyStart {
  fresh,  ///< The model may open its reasoning.
  in_reasoning,
  after_reasoning,
  in_text,
};

/// A byte that UTF-8 lacks. In a `CallSyntax` it stands for a call's id or number.
inline constexpr char kIdMark = '\xFC';
inline bool is_id_character(char c) {
  return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

/// JSON's constants, as templates print them outside JSON. Their models may write either.
inline constexpr std::pair<std::string_view, std::string_view> kPythonConstants[] = {
    {"null", "None"}, {"true", "True"}, {"false", "False"}};

/// Arguments that are written one by one, as in `<parameter=city>Paris</parameter>`. A string has
/// no quotes or escapes, and any other value is JSON.
struct ParameterSyntax {
  std::string before_string;  ///< Between a key and its value.
  std::string before_other;   ///< Often the same, so that only the schema tells them apart.
  std::string after_value;
  std::string next;  ///< From there to the next key.
  std::string none;  ///< In place of `CallSyntax::after_name`, in a call with no arguments.

  auto operator<=>(const ParameterSyntax&) const = default;
};

/// A group of calls is: open NAME after_name ARGUMENTS (next NAME after_name ARGUMENTS)* close.
/// The arguments are a JSON object, unless `quote` or `parameters` is set.
struct CallSyntax {
  std::string open;
  std::string after_name;
  std::string next;  ///< Empty if each call is a group of its own.
  std::string close;
  /// If set, objects have bare keys, and strings stand between two of these with no escapes.
  std::string quote;
  std::optional<ParameterSyntax> parameters;
  bool sorts_keys = false;

  auto operator<=>(const CallSyntax&) const = default;
};

/// What a template does with tools.
struct ToolSupport {
  bool lists_tools = false;
  /// Whether its list tells the model to write calls as `plain_call_syntax` does.
  bool asks_for_plain_calls = false;
  bool writes_calls = false;
  std::optional<CallSyntax> calls;  ///< Unset if it writes none, or in a way that was not found.
  bool writes_ids = false;
  bool takes_one_call = false;  ///< In a message.
  std::string after_calls;      ///< The tag that follows a message's last call, if any does.
  bool takes_system = false;    ///< Whether it has a place for a system message.
  bool keeps_system_after_results = false;
  /// It writes a message's text after the results of its calls, which spoils the prompt's end.
  bool misplaces_text = false;

  [[nodiscard]] bool is_native() const { return lists_tools && calls; }
};

struct ReasoningSupport {
  ReasoningSyntax syntax;
  bool is_expected = false;  ///< Whether the template shows that its model reasons.
  bool has_key = false;      ///< Whether it reads a message's reasoning apart from its content.
};

}  // namespace cria::chat
