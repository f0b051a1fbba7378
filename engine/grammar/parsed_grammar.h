#pragma once

#include <map>
#include <string>
#include <string_view>

#include "engine/grammar/automata/automata.h"
#include "engine/grammar/grammar.h"
#include "engine/grammar/schema_rules/reader.h"

namespace cria::grammar {

/// Throws the error that blames a request's `key`: `json_schema`, `regex`, `grammar` or `tools`.
[[noreturn]] inline void refuse_key(const char* key, std::string_view problem) {
  throw Error(ErrorCode::invalid_request, fmt::format("{}: {}", key, problem), key);
}

class Grammar {
 public:
  const char* key;   ///< The request's key that held it, for messages.
  size_t bytes = 0;  ///< About how much memory it holds.
  Automata automata;
  std::shared_ptr<Validator> validator;  ///< Only for a schema.
  std::map<std::string, SchemaCheck, std::less<>> tools;
};

}  // namespace cria::grammar
