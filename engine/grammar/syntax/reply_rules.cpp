#include "engine/grammar/syntax/reply_rules.h"

namespace cria::grammar {

Expression spell_with_ids(Rules& rules, std::string_view text) {
  constexpr int kLongestId = 9;
  const size_t mark = text.find(chat::kIdMark);
  const Expression start = rules.text(std::string(text.substr(0, mark)));
  if (mark == std::string_view::npos) return start;
  const Expression id = rules.declare(
      {"a call's id",
       rules.repeat(rules.characters({{'0', '9'}, {'A', 'Z'}, {'a', 'z'}}), 1, kLongestId)});
  return rules.sequence({start, id, spell_with_ids(rules, text.substr(mark + 1))});
}

Expression write_reply(Rules& rules, const Reply& reply, std::optional<Expression> answer,
                       std::span<const Expression> arguments) {
  const Frame& frame = reply.frame;
  const bool reasons = frame.is_bound && frame.may_reason();
  if (answer && !reasons && arguments.empty()) return *answer;

  enum Place { start = Link::kStart, end = Link::kEnd, thought, body, name, called, closed };
  std::vector<Expression> parts;
  std::vector<Link> links;
  const auto link = [&](Place from, Expression part, Place to) {
    parts.push_back(part);
    links.push_back({from, to});
  };
  const Expression nothing = rules.text("");
  // A token that ends a marker often has a line break too.
  const Expression space = rules.repeat(rules.characters({{' ', ' '}, {'\n', '\n'}}), 0, 2);

  link(start, nothing, body);
  if (reasons) {
    const bool is_open = frame.start == chat::ReplyStart::in_reasoning;
    link(start, is_open ? nothing : rules.sequence({rules.text(frame.reasoning.open), space}),
         thought);
    link(thought, rules.text(kAfterReasoning + frame.reasoning.gap), body);
  }
  if (answer && !frame.requires_call) link(body, *answer, end);
  if (arguments.empty()) return rules.graph(std::move(parts), std::move(links));

  const chat::CallSyntax& calls = frame.calls;
  const Expression open = spell_with_ids(rules, calls.open);
  link(body, open, name);
  for (size_t i = 0; i < arguments.size(); ++i) {
    link(name, rules.sequence({rules.text(reply.tools[i].name), arguments[i]}), called);
  }
  if (!calls.next.empty()) link(called, spell_with_ids(rules, calls.next), name);
  link(called, rules.sequence({spell_with_ids(rules, calls.close), space}), closed);
  link(closed, open, name);
  link(closed, nothing, end);
  return rules.graph(std::move(parts), std::move(links));
}

}  // namespace cria::grammar
