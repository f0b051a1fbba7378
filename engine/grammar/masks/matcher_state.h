#pragma once

#include <xgrammar/matcher.h>

#include <chrono>
#include <ctime>
#include <vector>

#include "engine/grammar/grammar.h"

namespace cria::grammar {

struct Matcher::State {
  xgrammar::GrammarMatcher matcher;
  const char* key;  ///< The request's key that held the grammar, for messages.
  int vocab_size;
  /// XGrammar's mask, which is longer than the caller's: its vocabulary has some extra tokens.
  std::vector<uint32_t> full_mask;
  /// The time that matching has taken, less the allowance for each mask so far.
  std::chrono::nanoseconds overtime{};

  /// Charges the time that `work` takes, and cuts it short once there is too much overtime.
  template <class Work>
  void timed(const Work& work);
};

/// Unlike a wall clock, this leaves out the time that a busy machine gives to others.
inline std::chrono::nanoseconds thread_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

}  // namespace cria::grammar
