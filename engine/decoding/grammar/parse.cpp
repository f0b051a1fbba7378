#include <stdexcept>

#include "engine/decoding/grammar/gbnf.h"
#include "engine/decoding/grammar/grammar_contents.h"
#include "engine/decoding/grammar/json_schema.h"
#include "engine/decoding/grammar/regex.h"
#include "tokenizer/unicode.h"

namespace cria::grammar {
namespace {

constexpr size_t kMaxTextBytes = size_t{1} << 20;

Automata read(Syntax syntax, std::string_view text) {
  if (text.size() > kMaxTextBytes) refuse("it is larger than {} MiB", kMaxTextBytes >> 20);
  tokenizer::require_utf8(text);
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    refuse("byte {} is NUL (is it UTF-16 rather than UTF-8?)", nul);
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  Rules rules;
  const Expression root = syntax == Syntax::json_schema ? read_json_schema(rules, text)
                          : syntax == Syntax::regex     ? read_regex(rules, text).expression
                                                        : read_gbnf(rules, text);
  return build_automata(rules, root);
}

}  // namespace

std::shared_ptr<const Grammar> parse(Syntax syntax, std::string_view text) {
  const char* key = syntax == Syntax::json_schema ? "json_schema"
                    : syntax == Syntax::regex     ? "regex"
                                                  : "grammar";
  try {
    Automata automata = read(syntax, text);
    return std::make_shared<const Grammar>(
        Grammar{key, fmt::format("{}:{}", key, text), std::move(automata)});
  } catch (const std::runtime_error& error) {  // ours, or the JSON reader's
    refuse("{}: {}", key, error.what());
  } catch (const std::invalid_argument& error) {
    refuse("{}: {}", key, error.what());
  }
}

}  // namespace cria::grammar
