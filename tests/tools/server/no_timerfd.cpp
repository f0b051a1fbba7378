// Preloaded beside libfaketime, so that Asio waits with the timeout of epoll_wait. Asio sets a
// timerfd to the absolute time of 1 ns for a timer that is already due, and libfaketime turns that
// into a time decades ahead, after which no timer ever fires.

#include <cerrno>

extern "C" [[gnu::visibility("default")]] int timerfd_create(int /*clock*/, int /*flags*/) {
  errno = ENOSYS;
  return -1;
}
