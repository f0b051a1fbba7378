#pragma once

#include <vector>

#include "engine/grammar/schema_rules/allowance.h"
#include "engine/grammar/schema_rules/conjunction.h"

namespace cria::grammar {

/// Takes the branches of `anyOf`, `oneOf` and conditionals, and the ways to fail a `not`.
class Alternatives {
 public:
  Alternatives(Rules& rules, Conjunctions& conjunctions, Allowance& allowance)
      : rules_(rules), conjunctions_(conjunctions), allowance_(allowance) {}

  /// Whether it can be written as it is: it has no choice left, or lists its values.
  static bool is_settled(const Conjunction& all);

  /// Settled conjunctions. Together they allow every value of `all` but null, and some more where
  /// the allowance runs out or a schema has no simple opposite.
  std::vector<Conjunction> of(Conjunction all);

  /// Whether a quick look proves that `all` allows no value. One that is not proved may be empty.
  bool is_empty(const Conjunction& all);
  /// The same, taking its branches first.
  bool has_no_alternative(const Conjunction& all);

 private:
  /// Removes a choice or an exclusion from `all`, and returns what `all` splits into by it. Nothing
  /// if that would be over `room` more alternatives, or beyond the allowance.
  std::optional<std::vector<Conjunction>> split(Conjunction& all, int& room);
  std::vector<Conjunction> branches(const Conjunction& all, const Choice& choice);
  /// Lets an object have the keys that the branches of `choice` name.
  void name_keys(Conjunction& all, const Choice& choice);
  bool has_object(const Conjunction& all);

  Rules& rules_;
  Conjunctions& conjunctions_;
  Allowance& allowance_;
  int depth_ = 0;  // of the proofs in progress
};

}  // namespace cria::grammar
