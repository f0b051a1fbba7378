#pragma once

#include <deque>
#include <map>
#include <string>
#include <string_view>

#include "engine/grammar/schema/places.h"
#include "engine/grammar/schema/schema.h"

namespace cria::grammar {

/// A JSON Schema that has been read and checked: every part that the root can reach. Schemas that
/// apply to one value have no cycle among them, and nest at most `kMaxGroupDepth` deep.
class SchemaDocument {
 public:
  /// Charges `rules` for the work, and does not need it afterwards.
  SchemaDocument(Rules& rules, std::string_view text);
  SchemaDocument(const SchemaDocument&) = delete;
  SchemaDocument& operator=(const SchemaDocument&) = delete;

  [[nodiscard]] const Schema& root() const { return *root_; }
  [[nodiscard]] const std::deque<Schema>& schemas() const { return schemas_; }

 private:
  class Reader;

  JsonDocument json_;
  std::deque<Place> places_;
  std::deque<Schema> schemas_;
  std::deque<ValueList> lists_;
  std::map<std::string, Pattern, std::less<>> patterns_;
  std::map<std::string_view, std::optional<Format>> formats_;
  const Schema* root_ = nullptr;
};

}  // namespace cria::grammar
