#pragma once

#include <optional>
#include <string>

#include "tools/cli/input.h"

namespace cria::cli {

/// A line that an earlier run of a batch wrote.
struct SavedResult {
  std::string json;
  bool is_openai = false;
  std::string id;  ///< As in `RequestLine`.
  /// False if it failed or was cancelled.
  bool is_finished = false;
};

/// Reads a batch's output, in either format.
class SavedResults {
 public:
  explicit SavedResults(const std::string& path) : input_(path) {}

  /// Nothing at the end, or for a last line that was only half written. Throws for any other that
  /// is not a result.
  std::optional<SavedResult> next();

 private:
  Input input_;
  int lines_read_ = 0;
};

}  // namespace cria::cli
