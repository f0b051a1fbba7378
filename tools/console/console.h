#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cria/options.h"

namespace cria::console {

/// Writes to standard output at once, and throws if that fails.
void print(std::string_view text);

/// Throws if anything that was written to standard output has been lost.
void flush_output();

/// Writes to standard error. A failure there is no reason to stop.
void show(std::string_view text);

/// Writes one line to standard error.
void report(std::string_view message);

/// Holds the engine's notices back until the work has been accepted, so that a failure to start is
/// the only line on standard error.
class Notices {
 public:
  /// The options may be used for as long as this object lives.
  EngineOptions attach(EngineOptions options) {
    options.on_log = [this](std::string_view line) { lines_.emplace_back(line); };
    return options;
  }

  /// Those that have come since the last call.
  void show() {
    for (const std::string& line : lines_) report(line);
    lines_.clear();
  }

 private:
  std::vector<std::string> lines_;
};

}  // namespace cria::console
