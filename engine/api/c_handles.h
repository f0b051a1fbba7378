#pragma once

#include <string>
#include <variant>

#include "cria/c_api.h"
#include "cria/engine.h"

// NOLINTBEGIN(readability-identifier-naming): the names are C's
struct cria_engine {
  cria::Engine engine;
};

struct cria_tokenizer {
  cria::Tokenizer tokenizer;
};

struct cria_stream {
  std::variant<cria::Stream, cria::EmbeddingStream> held;
  std::string id;

  cria::Stream& stream() {
    return std::visit([](cria::Stream& either) -> cria::Stream& { return either; }, held);
  }
};

struct cria_wakeup {
  cria::Wakeup wakeup;
};
// NOLINTEND(readability-identifier-naming)
