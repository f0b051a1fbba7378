#include "engine/base/utf8.h"
#include "engine/grammar/parsed_grammar.h"
#include "engine/grammar/schema/reader.h"
#include "engine/grammar/syntax/gbnf.h"
#include "engine/grammar/syntax/regex.h"
#include "engine/grammar/validation/validator.h"

namespace cria::grammar {
namespace {

constexpr size_t kMaxTextBytes = size_t{1} << 20;

void read(Syntax syntax, std::string_view text, Grammar& grammar) {
  if (text.size() > kMaxTextBytes) refuse("it is larger than {} MiB", kMaxTextBytes >> 20);
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    refuse("byte {} is NUL (is it UTF-16 rather than UTF-8?)", nul);
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Rules rules;
  if (syntax == Syntax::json_schema) {
    SchemaDocument document(rules, text);
    grammar.automata = build_automata(rules, read_json_schema(rules, document));
    grammar.validator = std::make_shared<Validator>(rules, document);
  } else {
    grammar.automata =
        build_automata(rules, syntax == Syntax::regex ? read_regex(rules, text).expression
                                                      : read_gbnf(rules, text));
  }
}

}  // namespace

std::shared_ptr<const Grammar> parse(Syntax syntax, std::string_view text) {
  const char* key = syntax == Syntax::json_schema ? "json_schema"
                    : syntax == Syntax::regex     ? "regex"
                                                  : "grammar";
  require_utf8(text, key, key);
  try {
    auto grammar = std::make_shared<Grammar>(Grammar{.key = key});
    read(syntax, text, *grammar);
    grammar->source = fmt::format("{}:{}", key, text);
    return grammar;
  } catch (const Error& error) {
    refuse_key(key, error.what());
  }
}

bool is_schema(const Grammar& grammar) { return grammar.validator != nullptr; }

bool passes_schema(const Grammar& grammar, std::string_view json) {
  return grammar.validator->passes(json);
}

}  // namespace cria::grammar
