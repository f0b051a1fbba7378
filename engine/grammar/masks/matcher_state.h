#pragma once

#include <xgrammar/matcher.h>

#include <chrono>
#include <vector>

#include "engine/grammar/grammar.h"

namespace cria::grammar {

/// Multiplies the limits on time, so that a build for debugging takes the grammars that others do.
#ifdef __OPTIMIZE__
constexpr int kSlowdown = 1;
#else
constexpr int kSlowdown = 10;
#endif

struct Matcher::State {
  xgrammar::GrammarMatcher matcher;
  const char* key;  ///< The request's key that held the grammar, for messages.
  int vocab_size;
  size_t compiled_bytes;
  /// XGrammar's mask, which is longer than the caller's: its vocabulary has some extra tokens.
  std::vector<uint32_t> full_mask;
  /// The time that matching has taken, less the allowance for each mask so far.
  std::chrono::nanoseconds overtime{};
  ThreadClock::time_point deadline = ThreadClock::time_point::max();

  /// Charges the time that `work` takes, and cuts it short at the deadline or once there is too
  /// much overtime.
  template <class Work>
  void timed(const Work& work);
};

}  // namespace cria::grammar
