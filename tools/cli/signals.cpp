#include "tools/cli/signals.h"

#include <unistd.h>

#include <cstdlib>

namespace cria::cli {
namespace {

void exit_as_if_killed(int number) { std::_Exit(128 + number); }

}  // namespace

void handle_ending_signals(void (*handler)(int)) {
  // For a container's first process, the default action is to do nothing.
  if (handler == nullptr) handler = getpid() == 1 ? exit_as_if_killed : SIG_DFL;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction current{};
    if (sigaction(number, nullptr, &current) == 0 && current.sa_handler != SIG_IGN) {
      std::signal(number, handler);
    }
  }
}

}  // namespace cria::cli
