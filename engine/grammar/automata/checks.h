#pragma once

#include <string>
#include <vector>

#include "engine/grammar/automata/automata.h"

namespace cria::grammar {

struct NamedAutomata {
  std::vector<Automaton> automata;
  std::vector<std::string> names;  ///< Of the rule that each came from, if any, for messages.
};

/// Removes dead ends. Refuses automata that are left-recursive, match nothing, or whose masks would
/// be slow to compile.
Automata check_automata(NamedAutomata built);

}  // namespace cria::grammar
