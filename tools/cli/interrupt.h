#pragma once

#include <atomic>
#include <csignal>

namespace cria::cli {

/// While it lives, Ctrl-C is noted and breaks off a read, instead of ending the program.
class InterruptCatcher {
 public:
  InterruptCatcher() {
    flag() = false;
    sigaction(SIGINT, nullptr, &before_);
    struct sigaction noting{};
    noting.sa_handler = [](int) { flag() = true; };
    if (before_.sa_handler != SIG_IGN) sigaction(SIGINT, &noting, nullptr);
  }
  InterruptCatcher(const InterruptCatcher&) = delete;
  InterruptCatcher& operator=(const InterruptCatcher&) = delete;
  ~InterruptCatcher() { sigaction(SIGINT, &before_, nullptr); }

  [[nodiscard]] bool caught() const { return flag(); }

 private:
  static std::atomic<bool>& flag() {
    static constinit std::atomic<bool> raised = false;
    return raised;
  }

  struct sigaction before_{};
};

}  // namespace cria::cli
