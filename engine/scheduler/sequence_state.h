#pragma once

// The parts of a sequence's state. Each changes independently of the others.

#include <vector>

#include "cria/request.h"

namespace cria {

/// Where a sequence is in its life. It can finish from any phase.
///
///     waiting --> running <--> preempted
enum class Phase {
  waiting,    ///< Has never run.
  running,    ///< Holds a slot and pages.
  preempted,  ///< Has given them up, and will recompute its tokens. Rows in flight still count.
  finished,
};

/// Who computed a sequence's pages, which decides what a NaN in its logits means. NaN in one token
/// spoils the earlier tokens that were computed in the same step, so it can come from the later
/// tokens of a request that shares a prefix, or from a draft.
///
///     own <--> borrowed    each time the sequence starts
///     either --> isolated  after a NaN that may not be its own
enum class PageSource {
  own,
  borrowed,  ///< Some came from the prefix cache, or from another choice of the same request.
  isolated,  ///< Its own, and from now on it takes no draft. Another NaN fails the request.
};

/// How many of a sequence's tokens are in the cache, counting those of steps in flight.
struct CachedTokens {
  int before_step = 0;  ///< When the step being planned starts.
  int after_step = 0;   ///< When it ends.
};

/// The positions whose logits `echo` or a continuation still needs, to score the token after each.
/// It survives preemption, so that no token is scored twice.
struct UnscoredPositions {
  int first = 0;
  int end = 0;

  [[nodiscard]] bool empty() const { return first >= end; }
};

/// Guesses at a sequence's next tokens. One step checks them all: it has a row for the next token
/// and a row after each guess, which counts only if every guess before it was right.
struct Draft {
  std::vector<Token> guesses;  ///< Empty except between planning that step and reading it.
  int accepted = 0;

  [[nodiscard]] bool empty() const { return guesses.empty(); }
  [[nodiscard]] int size() const { return static_cast<int>(guesses.size()); }

  /// Takes the token that the model chose. True if it was the next guess.
  bool accept(Token token) {
    if (accepted == size() || guesses[accepted] != token) return false;
    ++accepted;
    return true;
  }

  void clear() {
    guesses.clear();
    accepted = 0;
  }
};

}  // namespace cria
