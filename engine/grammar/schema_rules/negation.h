#pragma once

#include <vector>

#include "engine/grammar/schema_rules/alternatives.h"

namespace cria::grammar {

/// Conjunctions that each narrow `all` by one way to fail `schema`, such as lacking a key that it
/// requires. Together they allow every such value. For a type where a keyword has no simple
/// opposite, as `uniqueItems` has none, they allow all that `all` does.
std::vector<Conjunction> failing(const Conjunction& all, const Schema& schema, Rules& rules,
                                 Conjunctions& conjunctions, Alternatives& alternatives);

}  // namespace cria::grammar
