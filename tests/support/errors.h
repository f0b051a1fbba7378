#pragma once

#include <gmock/gmock.h>

#include <string>

#include "cria/error.h"

namespace cria::testing {

/// Matches a callable that throws this kind of `Error`, with a one-line message holding `text`.
inline auto fails_with(ErrorCode code, const std::string& text) {
  using ::testing::AllOf;
  using ::testing::HasSubstr;
  using ::testing::Property;
  return ::testing::Throws<Error>(
      AllOf(Property("code", &Error::code, code),
            Property("what", &Error::what, AllOf(HasSubstr(text), Not(HasSubstr("\n"))))));
}

}  // namespace cria::testing
