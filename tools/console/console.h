#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "cria/hub.h"
#include "cria/options.h"

namespace cria::console {

/// Writes to standard output at once, and throws if that fails.
void print(std::string_view text);

/// Writes one line to standard error.
void report(std::string_view message);

/// The checkpoint folder or the GGUF file for a path or a Hub name, with a progress bar while it
/// downloads.
std::filesystem::path fetch_model(const std::string& model);

/// The same for an engine. If the weights' headers show that it would refuse them, or `options`,
/// this throws before the download.
std::filesystem::path fetch_model(const std::string& model, const EngineOptions& options);

/// A model with only the headers of the weights, or without `weights`, only what a tokenizer
/// needs.
hub::Preview preview_model(const std::string& model, bool weights = true);

inline bool has_draft_model(const EngineOptions& options) {
  return !options.draft.empty() && options.draft != "lookup";
}

/// Turns a draft model's Hub name into its folder.
void fetch_draft(EngineOptions& options);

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
