#include "tools/cli/reply_printer.h"

#include <unistd.h>

#include <utility>

#include "tools/console/console.h"

namespace cria::cli {

void ReplyPrinter::print(const Delta& delta) {
  if (!delta.reasoning.empty()) {
    // Part by part, so that a signal never leaves the terminal dim.
    console::show(isatty(STDERR_FILENO) != 0 ? "\x1b[2m" + delta.reasoning + "\x1b[22m"
                                             : delta.reasoning);
    is_inside_line_ = !delta.reasoning.ends_with('\n');
  }
  if (delta.text.empty() && !delta.finish_reason) return;
  if (std::exchange(is_inside_line_, false)) console::show("\n");
  console::print(delta.text);
}

}  // namespace cria::cli
