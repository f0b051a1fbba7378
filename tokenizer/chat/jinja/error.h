#pragma once

// The three ways in which a template fails, each with its own `ErrorCode`.

#include <fmt/format.h>

#include <string>
#include <utility>

#include "engine/base/errors.h"
#include "engine/base/quote.h"

namespace cria::chat {

inline Error at_line(int line, const Error& error) {
  return with_place(fmt::format("line {}", line), error);
}

/// This chat does not suit the template, or takes it past a limit.
template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(ErrorCode::invalid_request,
              fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// `what` is a part of Jinja that cria lacks, such as `the filter "wordwrap"`.
inline Error unsupported(const std::string& what) {
  return {ErrorCode::unsupported, what + " is not supported"};
}

inline Error syntax_error(int line, const std::string& cause) {
  return at_line(line, {ErrorCode::invalid_checkpoint, cause});
}

}  // namespace cria::chat
