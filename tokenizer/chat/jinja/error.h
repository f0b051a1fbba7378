#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace cria::chat {

/// Why a chat could not be rendered, in one line.
class Error : public std::runtime_error {
 public:
  enum class Kind {
    damaged,      ///< A file is not a template, or not JSON.
    unsupported,  ///< The template needs a part of Jinja that we lack.
    refused,      ///< This chat does not suit the template, or takes it past a limit.
  };

  Error(Kind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  [[nodiscard]] Kind kind() const { return kind_; }
  [[nodiscard]] Error in(std::string_view place) const {
    return {kind_, fmt::format("{}: {}", place, what())};
  }
  [[nodiscard]] Error at_line(int line) const { return in(fmt::format("line {}", line)); }

 private:
  Kind kind_;
};

template <class... Arguments>
[[noreturn]] void fail(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(Error::Kind::refused, fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// `what` is a noun phrase, such as `the filter "wordwrap"`.
inline Error unsupported(const std::string& what) {
  return {Error::Kind::unsupported, what + " is not supported"};
}

inline Error syntax_error(int line, const std::string& cause) {
  return Error(Error::Kind::damaged, cause).at_line(line);
}

}  // namespace cria::chat
