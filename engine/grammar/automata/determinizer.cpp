#include "engine/grammar/automata/determinizer.h"

#include <algorithm>
#include <array>
#include <map>

namespace cria::grammar {
namespace {

constexpr size_t kOperationsPerState = 50;
constexpr int kStart = 0;
constexpr int kEnd = 1;

/// Thompson's construction of a nondeterministic automaton. What is added between `from` and `to`
/// has no edge into `from` and none out of `to`, so alternatives can share both states.
class NfaBuilder {
 public:
  NfaBuilder(Rules& rules, const Calls& calls) : rules_(rules), calls_(calls) {}

  Automaton expand(Expression expression) && {
    add(expression, kStart, kEnd);
    states_[kEnd].is_final = true;
    return std::move(states_);
  }

 private:
  void add(Expression expression, int from, int to) {
    const Node& node = rules_[expression];
    rules_.spend(1);
    switch (node.kind) {
      case Node::Kind::text:
        if (node.text.empty()) return add_empty(from, to);
        for (size_t i = 0; i < node.text.size(); ++i) {
          const int byte = static_cast<unsigned char>(node.text[i]);
          from = add_bytes(from, byte, byte, i + 1 == node.text.size() ? to : add_state());
        }
        return;
      case Node::Kind::characters:
        return add_characters(node.characters, from, to);
      case Node::Kind::sequence:
        for (const Expression part : node.parts) from = append(part, from);
        return add_empty(from, to);
      case Node::Kind::choice:
        for (const Expression part : node.parts) add(part, from, to);
        return;
      case Node::Kind::repeat:
        return add_repeat(node, from, to);
      case Node::Kind::graph:
        return add_graph(node, from, to);
      case Node::Kind::both:
      case Node::Kind::except:
        return add_product(node, from, to);
      case Node::Kind::rule:
        if (const int callee = calls_.for_rule(node); callee >= 0) {
          return link(from, {.kind = Edge::Kind::call, .callee = callee, .target = to});
        }
        return add(rules_.rule_of(expression).body, from, to);
    }
  }

  void add_repeat(const Node& node, int from, int to) {
    if (const int callee = calls_.for_repeat(node); callee >= 0) {
      return link(from, {Edge::Kind::counted, node.min, node.max, callee, to});
    }
    const int copies = node.max == kUnbounded ? std::max(node.min, 1) : node.max;
    for (int done = 0; done < copies; ++done) {
      if (done >= node.min) add_empty(from, to);
      const int entry = add_state();
      add_empty(from, entry);
      from = append(node.parts[0], entry);
      if (node.max == kUnbounded && done + 1 == copies) add_empty(from, entry);
    }
    add_empty(from, to);
  }

  void add_graph(const Node& node, int from, int to) {
    std::vector<int> states;
    const auto state_of = [&](size_t number) {
      while (states.size() <= number) states.push_back(add_state());
      return states[number];
    };
    add_empty(from, state_of(Link::kStart));
    add_empty(state_of(Link::kEnd), to);
    for (size_t i = 0; i < node.parts.size(); ++i) {
      const int first = state_of(node.links[i].from);
      add(node.parts[i], first, state_of(node.links[i].to));
    }
  }

  /// The product construction, for an intersection or a difference. Each new state stands for a
  /// state of both parts; `dead` is that of the second part once it can no longer match.
  void add_product(const Node& node, int from, int to) {
    const auto never = [](const Node&) { return -1; };
    const Automaton first = determinize(rules_, node.parts[0], {never, never});
    Automaton second = determinize(rules_, node.parts[1], {never, never});
    const auto dead = static_cast<int>(second.size());
    second.emplace_back();
    const bool needs_second = node.kind == Node::Kind::both;

    std::map<std::pair<int, int>, int> known;
    std::vector<std::pair<int, int>> pending;
    const auto state_of = [&](int in_first, int in_second) {
      const auto [found, is_new] = known.try_emplace({in_first, in_second});
      if (is_new) {
        found->second = add_state();
        pending.push_back(found->first);
      }
      return found->second;
    };
    add_empty(from, state_of(0, 0));
    while (!pending.empty()) {
      const auto [in_first, in_second] = pending.back();
      pending.pop_back();
      const int at = state_of(in_first, in_second);
      if (first[in_first].is_final && second[in_second].is_final == needs_second) add_empty(at, to);
      for (const Edge& edge : first[in_first].edges) {
        int next = edge.low;
        const auto add_up_to = [&](int high, int target) {
          if (next <= high && (target != dead || !needs_second)) {
            add_bytes(at, next, high, state_of(edge.target, target));
          }
          next = std::max(next, high + 1);
        };
        rules_.spend(second[in_second].edges.size());
        for (const Edge& other : second[in_second].edges) {
          add_up_to(std::min(other.low - 1, edge.high), dead);
          add_up_to(std::min(other.high, edge.high), other.target);
        }
        add_up_to(edge.high, dead);
      }
    }
  }

  /// Item n is the state from which any n UTF-8 continuation bytes finish the character, or 0 if
  /// that state has not been needed yet.
  using Continuations = std::array<int, 4>;

  void add_characters(const Characters& characters, int from, int to) {
    constexpr std::array<int, 5> kFirstOfSize{0, 0x80, 0x800, 0x10000, 0x110000};
    constexpr std::array<int, 4> kLeadBits{0, 0xC0, 0xE0, 0xF0};
    Continuations continuations{to};
    for (const auto& [first, last] : characters) {
      for (int tail = 0; tail < 4; ++tail) {
        const int low = std::max<int>(first, kFirstOfSize[tail]);
        const int high = std::min<int>(last, kFirstOfSize[tail + 1] - 1);
        if (low <= high) add_encodings(from, low, high, kLeadBits[tail], tail, continuations);
      }
    }
  }

  /// Adds the UTF-8 for the numbers from `low` to `high`: a byte with `bits` set, followed by
  /// `tail` continuation bytes of six bits each.
  void add_encodings(int from, int low, int high, int bits, int tail,
                     Continuations& continuations) {
    const int rest = (1 << 6 * tail) - 1;
    int first = low >> 6 * tail;
    int last = high >> 6 * tail;
    const auto add_part = [&](int lead, int part_low, int part_high) {
      const int next = add_bytes(from, bits | lead, bits | lead, add_state());
      add_encodings(next, part_low, part_high, 0x80, tail - 1, continuations);
    };
    if ((low & rest) != 0) {
      add_part(first, low & rest, first == last ? high & rest : rest);
      ++first;
    }
    if (first <= last && (high & rest) != rest) add_part(last--, 0, high & rest);
    if (first > last) return;
    for (int i = 1; i <= tail; ++i) {
      if (continuations[i] != 0) continue;
      continuations[i] = add_state();
      add_bytes(continuations[i], 0x80, 0xBF, continuations[i - 1]);
    }
    add_bytes(from, bits | first, bits | last, continuations[tail]);
  }

  int append(Expression expression, int from) {
    const int to = add_state();
    add(expression, from, to);
    return to;
  }

  int add_bytes(int from, int low, int high, int to) {
    link(from, {.kind = Edge::Kind::bytes, .low = low, .high = high, .target = to});
    return to;
  }

  void add_empty(int from, int to) { link(from, {.target = to}); }

  void link(int from, const Edge& edge) {
    rules_.spend(8);
    states_[from].edges.push_back(edge);
  }

  int add_state() {
    rules_.spend(kOperationsPerState);
    states_.emplace_back();
    return static_cast<int>(states_.size()) - 1;
  }

  Rules& rules_;
  const Calls& calls_;
  Automaton states_{2};
};

/// The subset construction: each state of the result stands for a set of states of `nfa`.
class Determinizer {
 public:
  Determinizer(Rules& rules, Automaton nfa)
      : rules_(rules), nfa_(std::move(nfa)), last_visit_(nfa_.size()) {}

  Automaton run() && {
    state_of({kStart});
    Automaton result;
    while (result.size() < subsets_.size()) result.push_back(merge(*subsets_[result.size()]));
    return result;
  }

 private:
  using Subset = std::vector<int>;

  /// The state for all that `pending` reaches through empty edges.
  int state_of(Subset pending) {
    Subset subset;
    ++visit_;
    while (!pending.empty()) {
      const int at = pending.back();
      pending.pop_back();
      if (std::exchange(last_visit_[at], visit_) == visit_) continue;
      rules_.spend(2 + nfa_[at].edges.size());
      bool matters = nfa_[at].is_final;
      for (const Edge& edge : nfa_[at].edges) {
        if (edge.kind == Edge::Kind::empty) pending.push_back(edge.target);
        matters |= edge.kind != Edge::Kind::empty;
      }
      if (matters) subset.push_back(at);
    }
    std::sort(subset.begin(), subset.end());
    const auto [found, is_new] = known_.try_emplace(std::move(subset), subsets_.size());
    if (is_new) subsets_.push_back(&found->first);
    if (subsets_.size() > kMaxStates) {
      refuse("it is too large: it expands to over {} states", kMaxStates);
    }
    return found->second;
  }

  /// Joins the edges of `subset`, cutting ranges of bytes where they overlap.
  State merge(const Subset& subset) {
    State merged;
    std::vector<Edge> ranges;
    std::vector<int> cuts;
    std::map<Edge, Subset> calls;
    for (const int at : subset) {
      merged.is_final |= nfa_[at].is_final;
      for (Edge edge : nfa_[at].edges) {
        if (edge.kind == Edge::Kind::bytes) {
          ranges.push_back(edge);
          cuts.insert(cuts.end(), {edge.low, edge.high + 1});
        } else if (edge.kind != Edge::Kind::empty) {
          const int target = std::exchange(edge.target, 0);
          calls[edge].push_back(target);
        }
      }
    }
    std::sort(cuts.begin(), cuts.end());
    cuts.erase(std::unique(cuts.begin(), cuts.end()), cuts.end());
    rules_.spend(kOperationsPerState + cuts.size() * (8 + ranges.size() / 4));
    for (size_t i = 0; i + 1 < cuts.size(); ++i) {
      Subset targets;
      for (const Edge& range : ranges) {
        if (range.low <= cuts[i] && cuts[i] <= range.high) targets.push_back(range.target);
      }
      if (targets.empty()) continue;
      const int target = state_of(std::move(targets));
      std::vector<Edge>& edges = merged.edges;
      if (edges.empty() || edges.back().target != target || edges.back().high + 1 != cuts[i]) {
        edges.push_back({.kind = Edge::Kind::bytes, .low = cuts[i], .target = target});
      }
      edges.back().high = cuts[i + 1] - 1;
    }
    for (auto& [call, targets] : calls) {
      merged.edges.push_back(call);
      merged.edges.back().target = state_of(std::move(targets));
    }
    return merged;
  }

  Rules& rules_;
  Automaton nfa_;
  std::vector<int> last_visit_;
  int visit_ = 0;
  std::map<Subset, int> known_;
  std::vector<const Subset*> subsets_;  // of each state in the result
};

}  // namespace

Automaton determinize(Rules& rules, Expression expression, const Calls& calls) {
  return Determinizer(rules, NfaBuilder(rules, calls).expand(expression)).run();
}

}  // namespace cria::grammar
