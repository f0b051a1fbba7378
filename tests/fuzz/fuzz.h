#pragma once

#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "cria/error.h"
#include "engine/base/utf8.h"

namespace cria::testing {

/// Removes from `input` what comes before its first NUL, and that NUL.
inline std::string_view take_part(std::string_view& input) {
  const std::string_view part = input.substr(0, input.find('\0'));
  input.remove_prefix(part.size() < input.size() ? part.size() + 1 : part.size());
  return part;
}

/// A broken promise is a crash, so that the fuzzer keeps the input.
inline void check(bool holds, const char* promise) {
  if (holds) return;
  std::fprintf(stderr, "broken: %s\n", promise);
  std::abort();
}

inline void check_message(const Error& error) {
  const std::string_view message = error.what();
  check(!message.empty() && message.find('\n') == std::string_view::npos, "an error is one line");
  require_utf8(message, "an error's message");
}

}  // namespace cria::testing
