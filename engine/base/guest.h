#pragma once

// What the library needs in order to share a process with a host that it knows nothing about.

#include <pthread.h>
#include <unistd.h>

#include <csignal>

#include "cria/error.h"

namespace cria {

/// Puts off `pthread_cancel` while it lives, since that would abort if it unwound a destructor.
class Uncancellable {
 public:
  Uncancellable() { pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before_); }
  Uncancellable(const Uncancellable&) = delete;
  Uncancellable& operator=(const Uncancellable&) = delete;
  ~Uncancellable() { pthread_setcancelstate(before_, nullptr); }

 private:
  int before_ = 0;
};

/// Blocks all signals but those of the thread's own faults, which a crash handler has to see.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t blocked;
    sigfillset(&blocked);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
      sigdelset(&blocked, fault);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &before_);
  }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

/// The process in which an object was made. After `fork`, the child has a copy of the object, but
/// none of the threads that serve it, and locks that they may have held for good.
class HomeProcess {
 public:
  [[nodiscard]] bool is_current() const { return id_ == getpid(); }

  void require_current() const {
    if (!is_current()) throw left_behind();
  }

  static Error left_behind() {
    return {ErrorCode::internal,
            "the engine was opened before fork(), and its threads stayed in the parent process; "
            "open it in the process that uses it"};
  }

 private:
  pid_t id_ = getpid();
};

}  // namespace cria
