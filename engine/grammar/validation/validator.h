#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "engine/grammar/schema/document.h"

namespace cria::grammar {

/// Checks finished outputs against a schema.
class Validator {
 public:
  /// With `masks_enforce_patterns`, no output has a string that breaks a pattern which applies to
  /// it. A search that takes too long can then be left out.
  Validator(std::unique_ptr<const SchemaDocument> document, bool masks_enforce_patterns)
      : document_(std::move(document)), masks_enforce_patterns_(masks_enforce_patterns) {}

  /// Also false for a repeated key and a number beyond a double. Nothing for a value that nests too
  /// deep or takes too long to check, given these `shares` of `Evaluation`'s work. For any thread.
  [[nodiscard]] std::optional<bool> passes(std::string_view json, int64_t shares) const;

 private:
  std::unique_ptr<const SchemaDocument> document_;
  bool masks_enforce_patterns_;
};

}  // namespace cria::grammar
