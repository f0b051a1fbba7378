#pragma once

#include <string>
#include <string_view>
#include <variant>

#include "engine/base/json.h"

namespace cria::cli {

/// A line of a batch's input, in cria's own keys or in OpenAI's batch format.
struct RequestLine {
  /// One that is not a JSON object takes the format that it seems to have, or else that of the line
  /// before.
  RequestLine(std::string_view its_text, bool follows_openai);
  /// For a line that could not be read.
  RequestLine(const Error& fault, bool follows_openai)
      : contents(fault), is_openai(follows_openai) {}

  /// Throws `Error` if the line is not a JSON object.
  [[nodiscard]] JsonView root() const;

  std::string_view text;
  std::variant<std::monostate, JsonDocument, Error> contents;
  bool is_openai = false;
  std::string id;  ///< The JSON text of its "id" or "custom_id", or nothing.
};

}  // namespace cria::cli
