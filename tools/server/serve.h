#pragma once

#include <functional>
#include <optional>

#include "cria/engine.h"
#include "tools/server/options.h"

namespace cria::server {

struct Engines {
  Engine main;
  std::optional<Engine> embedding;  ///< That of `Options::embedding_model`.
};

/// Answers clients until SIGTERM or SIGINT. It calls `load` with `engine_options` once it has the
/// port, so that a port in use is found before a long load.
void serve(const Options& options, EngineOptions engine_options,
           const std::function<Engines(const EngineOptions&)>& load);

}  // namespace cria::server
