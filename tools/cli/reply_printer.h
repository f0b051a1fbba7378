#pragma once

#include "cria/result.h"

namespace cria::cli {

/// Streams one choice. Its text goes to standard output, and its reasoning to standard error, where
/// a terminal shows it dimmed.
class ReplyPrinter {
 public:
  void print(const Delta& delta);

 private:
  bool is_inside_line_ = false;  // of reasoning
};

}  // namespace cria::cli
