#pragma once

#include <functional>

#include "engine/grammar/automata/automata.h"

namespace cria::grammar {

/// Decides where an automaton calls another. Each function returns the index of the callee, or -1.
struct Calls {
  /// For a reference to a rule. With -1, the rule's body is inlined.
  std::function<int(const Node&)> for_rule;
  /// For a repeat, which then becomes a counted edge. With -1, it is unrolled.
  std::function<int(const Node&)> for_repeat;
};

/// In the result, a state has at most one edge for each byte or call. Dead ends may remain.
Automaton determinize(Rules& rules, Expression expression, const Calls& calls);

}  // namespace cria::grammar
