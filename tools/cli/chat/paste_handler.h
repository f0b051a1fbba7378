#pragma once

#include <histedit.h>

#include <cstdio>

namespace cria::cli {

/// Makes an editor take pasted lines as part of one, which libedit does not do itself. While this
/// lives, the terminal is asked to mark each paste. On one that does not, a line break belongs to a
/// paste if more text follows it at once.
class PasteHandler {
 public:
  /// After the user's own settings have been read, since those may reset every key.
  PasteHandler(EditLine* editor, std::FILE* terminal);
  PasteHandler(const PasteHandler&) = delete;
  PasteHandler& operator=(const PasteHandler&) = delete;
  ~PasteHandler();

 private:
  std::FILE* marking_terminal_ = nullptr;
};

}  // namespace cria::cli
