#pragma once

#include <string>

#include "engine/grammar/automata/automata.h"
#include "engine/grammar/grammar.h"

namespace cria::grammar {

class Validator;

/// Throws the error that blames a request's `key`: `json_schema`, `regex` or `grammar`.
[[noreturn]] inline void refuse_key(const char* key, std::string_view problem) {
  throw Error(ErrorCode::invalid_request, fmt::format("{}: {}", key, problem), key);
}

class Grammar {
 public:
  const char* key;     ///< The request's key that held it, for messages.
  std::string source;  ///< The key and the text, which identify it in a cache.
  Automata automata;
  std::shared_ptr<Validator> validator;  ///< Only for a schema.
};

}  // namespace cria::grammar
