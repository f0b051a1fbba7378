#pragma once

// All that the `cria` command sees of libcria_check.so, which holds the engine's internals. It is
// not a public interface.

#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "cria/export.h"
#include "cria/options.h"

namespace cria::check {

struct Options {
  EngineOptions engine;
  std::filesystem::path model;  ///< A folder or a GGUF file. Empty times random weights.
  std::string model_name;
  double seconds = 25;            ///< For timing, which 0 leaves out.
  std::vector<std::string> only;  ///< How the names of the checks to run start. Empty runs all.
};

struct Finding {
  std::string detail;
  std::vector<std::pair<std::string, double>> figures;  ///< What the detail says, for programs.
};

struct Listener {
  /// Told what a bug report needs: the machine, the device, versions and settings.
  std::function<void(const std::string& name, const std::string& value)> on_fact;
  /// Told as each check ends.
  std::function<void(const std::string& name, bool ok, const Finding& finding)> on_check;
};

/// The first check opens the device, and no other runs if it fails.
CRIA_API void run(const Options& options, const Listener& listener);

}  // namespace cria::check
