#pragma once

#include <histedit.h>

#include <memory>
#include <optional>
#include <string>

#include "tools/cli/chat/paste_handler.h"
#include "tools/cli/input.h"
#include "tools/cli/interrupt.h"

namespace cria::cli {

inline bool is_blank(std::string_view text) { return text.find_first_not_of(" \t\n") == text.npos; }

/// Reads a chat's messages from standard input, one a line. A terminal gets editing and history,
/// and there what is pasted is one message.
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
  std::optional<PasteHandler> pastes_;
};

}  // namespace cria::cli
