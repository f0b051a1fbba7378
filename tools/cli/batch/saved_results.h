#pragma once

#include <optional>
#include <string>

#include "tools/cli/input.h"

namespace cria::cli {

/// A line that an earlier run of a batch wrote.
struct SavedResult {
  std::string json;
  bool is_openai = false;
  std::string id;      ///< As in `RequestLine`.
  std::string digest;  ///< Empty if it has none.
  /// False if it failed or was cancelled.
  bool is_finished = false;
};

/// A result's text with a digest that `SavedResults` finds again. OpenAI's format has no room for
/// another key, so there it ends the line's own "id", which is free text.
std::string with_digest(std::string result, bool is_openai, const std::string& digest);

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
