#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "cria/export.h"
#include "cria/info.h"
#include "cria/options.h"

namespace cria {

/// What an engine would come to, with the memory that is free now.
struct Estimate {
  /// As `Engine::info()` would give it. If the model does not fit, `device` is empty, and the sizes
  /// of the context, the cache and the working space are 0.
  ModelInfo info{};
  int model_context = 0;  ///< The most tokens that the model itself takes.
  /// Whether the engine would load, with room for `EngineOptions::max_context` if that is set.
  bool fits = false;
  std::string problem{};  ///< If it would not: the figures, and the options that would make it fit.
  std::vector<std::string> notices{};  ///< What `EngineOptions::on_log` would be told.
};

/// Takes what `Engine`'s constructor does, and loads no weights. Throws `Error` as that would, for
/// anything but a lack of memory.
CRIA_API Estimate estimate(const std::filesystem::path& model, const EngineOptions& options = {});

}  // namespace cria
