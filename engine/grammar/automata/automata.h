#pragma once

// A grammar in the form that is matched: deterministic finite automata over bytes, which may call
// one another. A small rule is inlined, and each other rule has an automaton.

#include <compare>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "engine/grammar/automata/rules.h"

namespace cria::grammar {

/// A byte that UTF-8 lacks, which the root expects after every complete text. So even a counted
/// edge at the end has a byte after it, which XGrammar needs to count quickly.
constexpr char kEndMark = '\xFF';

constexpr size_t kMaxAutomata = 2048;
constexpr size_t kMaxStates = 200'000;  ///< In all of a grammar's automata together.
/// A state takes free text if this many lower-case letters lead from it to one target.
constexpr int kManyLetters = 10;

struct Edge {
  enum class Kind : uint8_t {
    empty,    ///< Reads nothing. Only a nondeterministic automaton has these.
    bytes,    ///< One byte from `low` to `high`.
    call,     ///< One match of `callee`.
    counted,  ///< From `low` to `high` matches of `callee`, which matches one character.
  };

  Kind kind = Kind::empty;
  int low = 0;
  int high = 0;
  int callee = 0;  ///< The index of an automaton.
  int target = 0;  ///< The index of a state in this one.

  auto operator<=>(const Edge&) const = default;
};

struct State {
  std::vector<Edge> edges;
  bool is_final = false;

  auto operator<=>(const State&) const = default;
};

/// It starts at the first state.
using Automaton = std::vector<State>;

struct Automata {
  /// The first is the root, which nothing calls. No edge leads to a dead end.
  std::vector<Automaton> automata;
  std::vector<int> matching_empty;  ///< The indices of those that match the empty text, in order.
};

/// The refusal of rules that match no text, which smaller automata would not mend.
class MatchesNothing : public Error {
 public:
  explicit MatchesNothing(const std::string& message)
      : Error(ErrorCode::invalid_request, message) {}
};

/// Refuses rules that are too large, are left-recursive or match nothing.
Automata build_automata(Rules& rules, Expression root);

}  // namespace cria::grammar
