#pragma once

#include <fmt/format.h>

#include <string>
#include <string_view>

#include "cria/error.h"

namespace cria {

[[noreturn]] inline void refuse(const std::string& message) {
  throw Error(ErrorCode::invalid_request, message);
}

/// Conditions are written so that NaN fails them.
template <class Value>
void require(bool holds, std::string_view name, std::string_view range, Value value) {
  if (!holds) refuse(fmt::format("{} must be {}, got {}", name, range, value));
}

inline void require_within(std::string_view name, double value, double least, double most,
                           ErrorCode code = ErrorCode::invalid_request) {
  if (value >= least && value <= most) return;
  throw Error(code, fmt::format("{} must be from {} to {}, got {}", name, least, most, value));
}

}  // namespace cria
