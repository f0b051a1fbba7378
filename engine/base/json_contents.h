#pragma once

#include <boost/json/value.hpp>

#include <string>

#include "cria/error.h"
#include "engine/base/json_writer.h"

namespace cria {

/// What a `JsonDocument` and its views share.
struct JsonContents {
  boost::json::value root;
  ErrorCode code;
  std::string source;
  LongNumbers long_numbers;

  [[nodiscard]] std::string with_source(const std::string& message) const {
    return source.empty() ? message : source + ": " + message;
  }
};

}  // namespace cria
