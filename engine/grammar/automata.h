#pragma once

// A grammar in the form that is matched: for each rule, a deterministic automaton over bytes and
// calls of other rules.

#include <compare>
#include <cstdint>
#include <vector>

#include "engine/grammar/rules.h"

namespace cria::grammar {

/// Follows every complete text, and is in no UTF-8. With it, something follows each counted edge.
constexpr char kEndMark = '\xFF';

struct Edge {
  enum class Kind : uint8_t {
    empty,    ///< Only while an automaton is being built.
    bytes,    ///< One byte from `low` to `high`.
    call,     ///< One match of `callee`.
    counted,  ///< From `low` to `high` matches of `callee`, which is one character.
  };

  Kind kind = Kind::empty;
  int low = 0;
  int high = 0;
  int callee = 0;
  int target = 0;

  auto operator<=>(const Edge&) const = default;
};

struct Position {
  std::vector<Edge> edges;
  bool is_final = false;

  auto operator<=>(const Position&) const = default;
};

/// It starts at the first position.
using Automaton = std::vector<Position>;

/// The first is the root, which nothing calls. Every edge leads on to a complete text.
struct Automata {
  std::vector<Automaton> automata;
  std::vector<int> matching_empty;  ///< In order.
};

/// Refuses rules that are too large, are left-recursive or match nothing.
Automata build_automata(Rules& rules, Expression root);

}  // namespace cria::grammar
