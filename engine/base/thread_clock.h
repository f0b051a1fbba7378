#pragma once

#include <chrono>
#include <ctime>

namespace cria {

/// The calling thread's processor time. Unlike a wall clock, it leaves out the time that a busy
/// machine gives to others. A time from one thread means nothing on another.
struct ThreadClock {
  using time_point = std::chrono::time_point<ThreadClock, std::chrono::nanoseconds>;

  static time_point now() {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time_point(std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec));
  }
};

}  // namespace cria
