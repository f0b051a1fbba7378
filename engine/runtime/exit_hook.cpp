#include "engine/runtime/exit_hook.h"

#include <cxxabi.h>

#include <mutex>
#include <new>
#include <utility>

#include "engine/base/guest.h"

namespace cria {

struct ExitHook::Action {
  std::function<void()> call;
  std::once_flag once;
  HomeProcess home;

  void run() {
    if (home.is_current()) std::call_once(once, call);
  }
};

// Unlike `atexit`, the C++ ABI's function passes an argument and can be undone, so there need be no
// global list of hooks. The handler has a share of its own, since another thread may destroy the
// hook while the process exits.
ExitHook::ExitHook(std::function<void()> action) : action_(std::make_shared<Action>()) {
  action_->call = std::move(action);
  using Share = std::shared_ptr<Action>;
  auto share = std::make_unique<Share>(action_);
  const auto handler = [](void* given) {
    (*std::unique_ptr<Share>(static_cast<Share*>(given)))->run();
  };
  if (abi::__cxa_atexit(handler, share.get(), action_.get()) != 0) throw std::bad_alloc();
  std::ignore = share.release();
}

ExitHook::~ExitHook() {
  abi::__cxa_finalize(action_.get());  // calls the handler, unless `exit` has
  action_->run();                      // waits for it, if `exit` is calling it now
}

}  // namespace cria
