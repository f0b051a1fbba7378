#include "engine/base/utf8.h"
#include "engine/grammar/parsed_grammar.h"
#include "engine/grammar/syntax/gbnf.h"
#include "engine/grammar/syntax/regex.h"
#include "engine/grammar/syntax/reply_rules.h"

namespace cria::grammar {
namespace {

constexpr size_t kMaxTextBytes = size_t{1} << 20;
constexpr size_t kSmallTextBytes = size_t{64} << 10;
constexpr size_t kSmallOperations = 3'000'000;

const char* key_of(Syntax syntax) {
  if (syntax == Syntax::none) return "tools";
  if (syntax == Syntax::json_schema) return "json_schema";
  return syntax == Syntax::regex ? "regex" : "grammar";
}

void check_encoding(const char* key, std::string_view text) {
  require_utf8(text, key, key);
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    refuse_key(key, fmt::format("byte {} is NUL (is it UTF-16 rather than UTF-8?)", nul));
  }
}

size_t estimate_bytes(const Grammar& grammar, size_t schema_bytes) {
  constexpr size_t kPerAllocation = 16;
  constexpr size_t kValidatorPerByte = 32;
  size_t bytes = kValidatorPerByte * schema_bytes;
  for (const Automaton& automaton : grammar.automata.automata) {
    bytes += automaton.capacity() * (sizeof(State) + kPerAllocation);
    for (const State& state : automaton) bytes += state.edges.capacity() * sizeof(Edge);
  }
  return bytes;
}

/// Keeps `grammar.key` at the key that a refusal would be about.
void read(Syntax syntax, std::string_view text, const Reply& reply, const Rules& blank,
          Grammar& grammar) {
  Rules rules = blank;
  SchemaReader answer_schema;
  if (syntax == Syntax::json_schema) answer_schema.add(rules, text);
  SchemaReader tool_schemas(&reply.frame.calls);
  for (const ToolSchema& tool : reply.tools) {
    grammar.key = "tools";
    try {
      tool_schemas.add(rules, without_byte_order_mark(tool.parameters));
    } catch (const Error& error) {
      refuse("the parameters of {}: {}", quote(tool.name), error.what());
    }
  }

  const auto build = [&](const Allowance& allowance) {
    grammar.key = key_of(syntax);
    std::optional<Expression> answer;
    if (syntax == Syntax::json_schema) answer = answer_schema.write(rules, allowance).front();
    if (syntax == Syntax::regex) answer = read_regex(rules, text).expression;
    if (syntax == Syntax::gbnf) answer = read_gbnf(rules, text);
    if (!reply.tools.empty()) grammar.key = "tools";
    const std::vector<Expression> arguments = tool_schemas.write(rules, allowance);
    grammar.automata = build_automata(rules, write_reply(rules, reply, answer, arguments));
  };
  try {
    build(kGenerous);
  } catch (const MatchesNothing&) {
    answer_schema.refuse_crossed_counts();
    tool_schemas.refuse_crossed_counts();
    throw;  // looser masks would allow only invalid values
  } catch (const Error&) {
    if (syntax != Syntax::json_schema && reply.tools.empty()) throw;
    rules = blank;
    build(kFrugal);
  }
  for (SchemaCheck& check : std::move(answer_schema).finish()) grammar.validator = check.validator;
  for (size_t index = 0; SchemaCheck& check : std::move(tool_schemas).finish()) {
    grammar.tools.emplace(reply.tools[index++].name, std::move(check));
  }
}

}  // namespace

size_t bytes_of(const Reply& reply) {
  size_t bytes = 0;
  for (const ToolSchema& tool : reply.tools) bytes += tool.name.size() + tool.parameters.size();
  return bytes;
}

void check_text(Syntax syntax, std::string_view text, const Reply& reply) {
  const auto check_size = [](const char* key, size_t bytes) {
    if (bytes > kMaxTextBytes)
      refuse_key(key, fmt::format("it is larger than {} MiB", kMaxTextBytes >> 20));
  };
  check_size(key_of(syntax), text.size());
  check_size("tools", bytes_of(reply));
  check_encoding(key_of(syntax), text);
  for (const ToolSchema& tool : reply.tools) check_encoding("tools", tool.parameters);
}

std::shared_ptr<const Grammar> parse(Syntax syntax, std::string_view text, Effort effort,
                                     const Reply& reply) {
  check_text(syntax, text, reply);
  if (effort == Effort::small && text.size() + bytes_of(reply) > kSmallTextBytes) return nullptr;
  auto grammar = std::make_shared<Grammar>(Grammar{.key = key_of(syntax)});
  try {
    read(syntax, without_byte_order_mark(text), reply,
         effort == Effort::small ? Rules(kSmallOperations) : Rules(), *grammar);
  } catch (const AllowanceSpent&) {
    return nullptr;
  } catch (const Error& error) {
    refuse_key(grammar->key, error.what());
  }
  grammar->bytes =
      estimate_bytes(*grammar, (grammar->validator ? text.size() : 0) + bytes_of(reply));
  return grammar;
}

size_t bytes_of(const Grammar& grammar) { return grammar.bytes; }

}  // namespace cria::grammar
