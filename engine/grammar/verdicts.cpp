#include <algorithm>

#include "engine/grammar/parsed_grammar.h"
#include "engine/grammar/validation/evaluation.h"

namespace cria::grammar {

bool passes_schema(const Grammar& grammar, std::string_view json) {
  return grammar.validator->passes(json, Evaluation::kAllShares).value_or(false);
}

std::optional<bool> try_schema(const Grammar& grammar, std::string_view json, Effort effort) {
  if (effort == Effort::any) return passes_schema(grammar, json);
  return grammar.validator->passes(json, /*shares=*/1);
}

bool passes_tool(const Grammar& grammar, std::string_view name, std::string_view json) {
  constexpr int64_t kBytesPerShare = 16;
  const auto tool = grammar.tools.find(name);
  const int64_t shares = std::min(4 + std::ssize(json) / kBytesPerShare, Evaluation::kAllShares);
  return tool != grammar.tools.end() &&
         tool->second.validator->passes(json, shares).value_or(false);
}

Types types_of_parameter(const Grammar& grammar, std::string_view name, std::string_view key) {
  const auto tool = grammar.tools.find(name);
  return tool != grammar.tools.end() ? tool->second.key_types.of(key) : 0;
}

}  // namespace cria::grammar
