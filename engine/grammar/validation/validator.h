#pragma once

#include <memory>
#include <string_view>

#include "engine/grammar/schema/document.h"

namespace cria::grammar {

/// Checks finished values against a schema, with valijson.
class Validator {
 public:
  /// `read_json_schema` must have run on `document`, to check every part that a value can reach.
  /// Neither argument is needed afterwards.
  Validator(Rules& rules, SchemaDocument& document);
  ~Validator();

  /// Also false for a repeated key, a number beyond a double, and a value that takes too long
  /// or too much stack to check. For any thread.
  [[nodiscard]] bool passes(std::string_view json);

 private:
  class Checker;
  std::unique_ptr<Checker> checker_;
};

}  // namespace cria::grammar
