#include "engine/grammar/automata/checks.h"

#include <algorithm>
#include <functional>
#include <map>
#include <set>

namespace cria::grammar {
namespace {

constexpr int kMaxFreeTextStates = 512;

using Marks = std::vector<std::vector<bool>>;  // by automaton and state

/// Whether the edge can be passed only by matching its callee.
bool needs_callee(const Edge& edge) {
  return edge.kind == Edge::Kind::call || (edge.kind == Edge::Kind::counted && edge.low > 0);
}

/// Marks the states from which their automaton can reach a final state, by searching backwards from
/// those. Unless `with_bytes`, it must do so without reading anything.
Marks find_endings(const std::vector<Automaton>& automata, bool with_bytes) {
  struct Transition {
    int automaton;
    int from;
    const Edge* edge;
  };
  Marks ends(automata.size());
  // For each state, the transitions to look at again once it is marked.
  std::vector<std::vector<std::vector<Transition>>> awaiting(automata.size());
  std::vector<std::pair<int, int>> pending;
  const auto mark = [&](int automaton, int state) {
    if (!ends[automaton][state]) pending.emplace_back(automaton, state);
    ends[automaton][state] = true;
  };
  for (size_t i = 0; i < automata.size(); ++i) {
    ends[i].resize(automata[i].size());
    awaiting[i].resize(automata[i].size());
  }
  for (int i = 0; i < std::ssize(automata); ++i) {
    for (int from = 0; from < std::ssize(automata[i]); ++from) {
      if (automata[i][from].is_final) mark(i, from);
      for (const Edge& edge : automata[i][from].edges) {
        if (edge.kind == Edge::Kind::bytes && !with_bytes) continue;
        awaiting[i][edge.target].push_back({i, from, &edge});
        if (needs_callee(edge)) awaiting[edge.callee][0].push_back({i, from, &edge});
      }
    }
  }
  while (!pending.empty()) {
    const auto [automaton, state] = pending.back();
    pending.pop_back();
    for (const auto& [i, from, edge] : awaiting[automaton][state]) {
      if (ends[i][edge->target] && (!needs_callee(*edge) || ends[edge->callee][0])) mark(i, from);
    }
  }
  return ends;
}

void refuse_left_recursion(const NamedAutomata& built, const Marks& ends_without_bytes) {
  std::vector<std::set<int>> first_callees(built.automata.size());
  for (size_t i = 0; i < built.automata.size(); ++i) {
    std::set<int> seen;
    for (std::vector<int> pending{0}; !pending.empty();) {
      const int at = pending.back();
      pending.pop_back();
      if (!seen.insert(at).second) continue;
      for (const Edge& edge : built.automata[i][at].edges) {
        if (edge.kind != Edge::Kind::call) continue;
        first_callees[i].insert(edge.callee);
        if (ends_without_bytes[edge.callee][0]) pending.push_back(edge.target);
      }
    }
  }
  enum class Visit { not_yet, open, done };
  std::vector<Visit> visits(built.automata.size());
  const std::function<void(int)> visit = [&](int i) {
    if (visits[i] == Visit::open) {
      refuse("{} is left-recursive: it refers to itself before any text", built.names[i]);
    }
    if (visits[i] == Visit::done) return;
    visits[i] = Visit::open;
    for (const int callee : first_callees[i]) visit(callee);
    visits[i] = Visit::done;
  };
  for (int i = 0; i < std::ssize(visits); ++i) visit(i);
}

void remove_dead_ends(NamedAutomata& built) {
  const Marks ends = find_endings(built.automata, /*with_bytes=*/true);
  if (!ends[0][0]) {
    size_t last = ends.size() - 1;
    while (ends[last][0]) --last;
    throw MatchesNothing("no text of finite length matches " +
                         (last == 0 ? "it" : built.names[last]));
  }
  for (size_t i = 0; i < ends.size(); ++i) {
    for (State& state : built.automata[i]) {
      std::erase_if(state.edges, [&](const Edge& edge) {
        return !ends[i][edge.target] || (needs_callee(edge) && !ends[edge.callee][0]);
      });
    }
  }
}

/// Where many letters lead to one target, finding the state's mask tries much of the vocabulary.
bool takes_free_text(const State& state) {
  std::map<int, int> letters;  // by target
  return std::ranges::any_of(state.edges, [&](const Edge& edge) {
    const int count = std::min<int>(edge.high, 'z') - std::max<int>(edge.low, 'a') + 1;
    return edge.kind == Edge::Kind::bytes && count > 0 &&
           (letters[edge.target] += count) >= kManyLetters;
  });
}

/// XGrammar copies the table of all different counts into each automaton that has any.
void refuse_many_counts(const NamedAutomata& built) {
  std::set<Edge> counts;
  for (const Automaton& automaton : built.automata) {
    for (const State& state : automaton) {
      for (const Edge& edge : state.edges) {
        if (edge.kind == Edge::Kind::counted)
          counts.insert({edge.kind, edge.low, edge.high, edge.callee});
      }
    }
  }
  if (counts.size() > kMaxAutomata)
    refuse("it is too large: it has over {} different counts", kMaxAutomata);
}

void refuse_slow_compilation(const NamedAutomata& built) {
  std::vector<ptrdiff_t> counts;
  ptrdiff_t total = 0;
  for (const Automaton& automaton : built.automata) {
    total += counts.emplace_back(std::ranges::count_if(automaton, takes_free_text));
  }
  if (total <= kMaxFreeTextStates) return;
  const std::string& name = built.names[std::ranges::max_element(counts) - counts.begin()];
  refuse("it is too large: {} states take free text{}{}, and the limit is {}; lower a length",
         total, name.empty() ? "" : ", most in ", name, kMaxFreeTextStates);
}

}  // namespace

Automata check_automata(NamedAutomata built) {
  const Marks ends_without_bytes = find_endings(built.automata, /*with_bytes=*/false);
  refuse_left_recursion(built, ends_without_bytes);
  remove_dead_ends(built);
  refuse_slow_compilation(built);
  refuse_many_counts(built);
  Automata result{.automata = std::move(built.automata)};
  for (int i = 0; i < std::ssize(ends_without_bytes); ++i) {
    if (ends_without_bytes[i][0]) result.matching_empty.push_back(i);
  }
  return result;
}

}  // namespace cria::grammar
