#pragma once

#include <cfenv>

namespace cria {

/// While it lives, the thread rounds to nearest, keeps subnormals and traps on nothing. The host's
/// own settings and flags then come back.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&before_);
    std::fesetenv(FE_DFL_ENV);
  }
  DefaultFloatingPoint(const DefaultFloatingPoint&) = delete;
  DefaultFloatingPoint& operator=(const DefaultFloatingPoint&) = delete;
  ~DefaultFloatingPoint() { std::fesetenv(&before_); }

 private:
  std::fenv_t before_{};
};

}  // namespace cria
