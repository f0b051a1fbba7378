#pragma once

#include <functional>
#include <memory>

namespace cria {

/// Calls a function once: when the process exits or the hook is destroyed, whichever comes first.
/// At exit it runs before the handlers that were registered before it, such as CUDA's teardown.
/// In a child of `fork` it never runs.
class ExitHook {
 public:
  explicit ExitHook(std::function<void()> action);
  ExitHook(const ExitHook&) = delete;
  ExitHook& operator=(const ExitHook&) = delete;
  ~ExitHook();

 private:
  struct Action;
  std::shared_ptr<Action> action_;
};

}  // namespace cria
