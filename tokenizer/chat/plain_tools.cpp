#include "tokenizer/chat/plain_tools.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <optional>

#include "tokenizer/chat/jinja/printing.h"
#include "tokenizer/chat/jinja/strings.h"
#include "tokenizer/chat/messages.h"
#include "tokenizer/chat/tool_turns.h"

namespace cria::chat {
namespace {

constexpr std::string_view kBeforeTools = "You have access to the following tools:\n<tools>\n";
constexpr std::string_view kAfterTools = R"(</tools>

To use a tool, reply with a call in this format:
<tool_call>
{"name": "tool_name", "arguments": {"argument_name": "value"}}
</tool_call>
Once you have what you need, answer the user in plain text.)";

// Small models copy a result that stands in tags, and repeat their call unless they are asked this.
constexpr std::string_view kAfterResults = "Given this, what is the answer, or the next step?";

/// JSON in which no string can close the tag around it.
Text plain_json(const Value& value, Budget& budget) {
  Text json = to_json(value, {}, budget);
  json = replace(json, Text("</tool"), Text(R"(\u003c/tool)"), -1, budget);
  json = replace(json, Text("<tool"), Text(R"(\u003ctool)"), -1, budget);
  return Text(json.view(), Author::quoted);
}

Text plain_call(const Value& call, Budget& budget) {
  const Dict& function = function_of(call);
  const Value* arguments = function.find("arguments");
  Dict written;
  written.set("name", Text(text_in(function, "name")));
  written.set("arguments", arguments != nullptr ? parsed_arguments(*arguments, budget) : Dict());
  Text text("<tool_call>\n");
  text.append(plain_json(written, budget));
  text.append("\n</tool_call>");
  return text;
}

/// As in Markdown, the fence is longer than any run of backticks inside, so nothing there ends it.
std::string plain_result(std::string_view name, std::string_view content) {
  size_t longest = 2;
  for (size_t run = 0; const char byte : content) {
    run = byte == '`' ? run + 1 : 0;
    longest = std::max(longest, run);
  }
  return fmt::format("The tool {0}{1}returned:\n{2}\n{3}\n{2}", name, name.empty() ? "" : " ",
                     std::string(longest + 1, '`'), content);
}

class PlainWriter {
 public:
  PlainWriter(bool keeps_results, Budget& budget)
      : keeps_results_(keeps_results), budget_(budget) {}

  void add(const Dict& message, size_t origin) {
    const std::string_view role = text_in(message, "role");
    const std::string_view content = text_in(message, "content");
    // Results share one turn with what the user says next, since many templates need turns to
    // alternate.
    const bool follows_result = !turns_.empty() && turns_.back().ends_with_result;
    if (const Items calls = calls_in(message); !calls.empty()) {
      Text text(content);
      for (const Value& call : calls) {
        if (text.size() > 0) text.append("\n");
        text.append(plain_call(call, budget_));
      }
      turns_.push_back({without(message, "tool_calls"), std::move(text), origin});
    } else if (role == "tool" && !keeps_results_) {
      if (!follows_result) turns_.push_back({with_role("user"), Text(), origin, true});
      add_paragraph(Text(plain_result(text_in(message, "name"), content)), *turns_.back().content);
    } else if (role == "user" && follows_result) {
      add_paragraph(Text(content), *turns_.back().content);
      turns_.back().ends_with_result = false;
    } else {
      turns_.push_back({message, std::nullopt, origin});
    }
  }

  void describe(const Value& tools, bool takes_system) {
    Text instructions(kBeforeTools);
    for (const Value& tool : tools.items()) {
      instructions.append(plain_json(tool, budget_));
      instructions.append("\n");
    }
    instructions.append(kAfterTools);

    Text opening;
    if (role_at_front() == "system" || role_at_front() == "developer") opening = take_front();
    add_paragraph(instructions, opening);
    if (!takes_system && role_at_front() == "user") {
      const size_t origin = turns_.front().origin;
      add_paragraph(take_front(), opening);
      turns_.push_front({with_role("user"), std::move(opening), origin});
    } else {
      turns_.push_front({with_role(takes_system ? "system" : "user"), std::move(opening)});
    }
  }

  PlainChat finish() && {
    PlainChat chat;
    for (Turn& turn : turns_) {
      if (turn.ends_with_result) add_paragraph(Text(kAfterResults), *turn.content);
      if (turn.content) turn.members.set("content", *turn.content);
      chat.messages.emplace_back(std::move(turn.members));
      chat.origins.push_back(turn.origin);
    }
    return chat;
  }

 private:
  struct Turn {
    Dict members;
    std::optional<Text> content;  // replaces the one in `members`
    size_t origin = 0;
    bool ends_with_result = false;
  };

  static Dict with_role(std::string_view role) {
    Dict members;
    members.set("role", Text(role));
    return members;
  }

  [[nodiscard]] std::string_view role_at_front() const {
    return turns_.empty() ? "" : text_in(turns_.front().members, "role");
  }

  /// Removes the first turn, and returns its content.
  Text take_front() {
    Text content =
        turns_.front().content.value_or(Text(text_in(turns_.front().members, "content")));
    turns_.pop_front();
    return content;
  }

  bool keeps_results_;
  Budget& budget_;
  std::deque<Turn> turns_;
};

}  // namespace

CallSyntax plain_call_syntax() {
  return {.open = "<tool_call>\n{\"name\": \"",
          .after_name = R"(", "arguments": )",
          .close = "}\n</tool_call>"};
}

PlainChat write_tools_as_text(const Items& messages, const Value& tools, const ToolSupport& support,
                              Budget& budget) {
  PlainWriter writer(/*keeps_results=*/support.asks_for_plain_calls, budget);
  for (size_t i = 0; i < messages.size(); ++i) writer.add(messages[i].dict(), i);
  if (tools.is_true() && !support.asks_for_plain_calls)
    writer.describe(tools, support.takes_system);
  return std::move(writer).finish();
}

}  // namespace cria::chat
