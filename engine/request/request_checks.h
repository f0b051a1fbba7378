#pragma once

// Ways to refuse a request or an engine option, each of which names the key at fault.

#include <fmt/format.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "cria/error.h"

namespace cria {

/// `parameter` is the key at fault, as JSON spells it.
[[noreturn]] inline void refuse(std::string_view parameter, const std::string& message) {
  throw Error(ErrorCode::invalid_request, message, parameter);
}

/// `range` completes "<parameter> must be ...". Write `holds` so that NaN fails it.
template <class Value>
void require(bool holds, std::string_view parameter, std::string_view range, Value value) {
  if (!holds) refuse(parameter, fmt::format("{} must be {}, got {}", parameter, range, value));
}

/// A number to be checked: a key's own value, or something about it, such as its length.
struct Quantity {
  // NOLINTNEXTLINE(*-explicit-*): a key alone stands for its value.
  Quantity(const char* key) : parameter(key), description(key) {}
  Quantity(std::string_view key, std::string_view words) : parameter(key), description(words) {}

  std::string_view parameter;
  std::string_view description;
};

inline void require_within(Quantity quantity, double value, double least, double most,
                           ErrorCode code = ErrorCode::invalid_request) {
  if (value >= least && value <= most) return;
  throw Error(
      code,
      fmt::format("{} must be from {} to {}, got {}", quantity.description, least, most, value),
      quantity.parameter);
}

/// `what` names the ids in the message, such as "the prompt".
inline void require_token_ids(std::string_view parameter, std::string_view what,
                              std::span<const int32_t> tokens, int vocab_size) {
  const std::string description = fmt::format("a token id in {}", what);
  for (const int32_t token : tokens)
    require_within({parameter, description}, token, 0, vocab_size - 1);
}

/// Runs `call`, which reads one key of a request. A refusal that names no key gets this one.
template <class Call>
auto reading_key(std::string_view parameter, const Call& call) {
  try {
    return call();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_request || !error.parameter().empty()) throw;
    throw Error(error.code(), error.what(), parameter, error.context_overflow());
  }
}

}  // namespace cria
