#pragma once

#include <histedit.h>

#include <memory>
#include <optional>
#include <string>

#include "tools/cli/input.h"
#include "tools/cli/interrupt.h"

namespace cria::cli {

/// Reads a chat's messages from standard input, one a line. A terminal gets editing and history.
class LineReader {
 public:
  LineReader();
  LineReader(const LineReader&) = delete;
  LineReader& operator=(const LineReader&) = delete;

  [[nodiscard]] bool on_terminal() const { return editor_ != nullptr; }

  /// The next line that is not blank, or nothing at the end of the input. Throws, naming the line,
  /// if it is not UTF-8 or is longer than any prompt.
  std::optional<std::string> next();

 private:
  std::optional<std::string> edit();
  std::optional<std::string> read();

  Input piped_{"-"};
  int lines_read_ = 0;
  std::string prompt_;
  std::optional<InterruptCatcher> between_messages_;
  std::unique_ptr<History, void (*)(History*)> history_{nullptr, history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, el_end};
};

}  // namespace cria::cli
