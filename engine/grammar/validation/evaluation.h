#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/schema/schema.h"

namespace cria::grammar {

/// Decides whether values pass schemas, as Python's jsonschema does with its formats checked. Its
/// work is limited. The values must outlive it.
class Evaluation {
 public:
  /// Of schemas inside schemas, together with the levels of a value that is compared whole.
  static constexpr size_t kMaxNesting = 1000;

  static constexpr int64_t kAllShares = 256;

  struct Options {
    bool trusts_masks = false;      ///< A pattern whose search gives up counts as found.
    bool ignores_spelling = false;  ///< 1.0 is an integer even in draft 4, as it can be written 1.
    int64_t shares = kAllShares;    ///< Of the usual work, after which it gives up.
  };

  explicit Evaluation(Options options) : options_(options) {}

  /// Nothing if the limits on work or nesting are reached first.
  std::optional<bool> passes(const Schema& schema, JsonView value);
  /// The same for a string.
  std::optional<bool> passes(const Schema& schema, std::string_view text);

  [[nodiscard]] size_t operations() const;

 private:
  static constexpr int64_t kMaxOperations = 2'000'000;
  static constexpr int64_t kMaxPatternOperations = 5'000'000;

  /// For each item or member of one value, whether some keyword has applied to it.
  struct Evaluated {
    std::vector<bool> marks;
    std::set<const Schema*> visited;
  };

  [[nodiscard]] int64_t allowed(int64_t most) const { return most * options_.shares / kAllShares; }

  bool check(const Schema& schema, JsonView value);
  bool check_keywords(const Schema& schema, JsonView value);
  bool check_number(const Schema& schema, JsonView value);
  bool check_string(const Schema& schema, std::string_view text);
  bool check_array(const Schema& schema, JsonView array);
  bool check_object(const Schema& schema, JsonView object);
  bool check_parts(const Schema& schema, JsonView value);
  bool check_unevaluated(const Schema& schema, const Schema& rest, JsonView value);
  void mark_evaluated(const Schema& schema, JsonView value, Evaluated& evaluated);

  bool is_found(const Pattern& pattern, std::string_view text);
  std::string fingerprint_of(JsonView value);
  /// Charges for each part of the value, and gives up if it is too deep.
  void spend_on(JsonView value);
  JsonView as_value(std::string_view text);
  void spend(size_t operations);

  Options options_;
  int64_t operations_left_ = allowed(kMaxOperations);
  int64_t pattern_operations_left_ = allowed(kMaxPatternOperations);
  size_t nesting_ = 0;
  /// Many references may lead to one schema, and would otherwise take exponential time.
  std::map<std::pair<const Schema*, const boost::json::value*>, bool> verdicts_;
  std::map<std::string, JsonDocument, std::less<>> strings_;
};

}  // namespace cria::grammar
