#pragma once

#include <boost/json/value.hpp>

#include <string>
#include <unordered_map>

#include "cria/error.h"

namespace cria {

/// What a `JsonDocument` and its views share.
struct JsonContents {
  boost::json::value root;
  ErrorCode code;
  std::string source;
  /// The digits of numbers for which `root` has only the nearest double.
  std::unordered_map<const boost::json::value*, std::string> long_numbers;

  [[nodiscard]] std::string with_source(const std::string& message) const {
    return source.empty() ? message : source + ": " + message;
  }
};

}  // namespace cria
