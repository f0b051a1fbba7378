#pragma once

#include <functional>

#include "engine/grammar/automata.h"

namespace cria::grammar {

constexpr size_t kMaxPositions = 200'000;

/// Where an automaton calls another, instead of holding a copy.
struct Calls {
  /// For a reference: the callee, or -1 to copy the rule's body.
  std::function<int(const Node&)> for_rule;
  /// For a repeat: the callee of a counted edge, or -1 to write the repeat out.
  std::function<int(const Node&)> for_repeat;
};

/// No byte or call leaves a position twice. Some positions may lead nowhere.
Automaton determinize(Rules& rules, Expression expression, const Calls& calls);

}  // namespace cria::grammar
