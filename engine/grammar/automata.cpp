#include "engine/grammar/automata.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/grammar/determinizer.h"

namespace cria::grammar {
namespace {

constexpr size_t kMaxAutomata = 2048;
constexpr int kMaxOpenPositions = 512;
constexpr int kLongestUncounted = 4;
constexpr size_t kMaxCountedClasses = 64;  // each has a mask for every length of token

/// Chooses between copying and calling. The matcher must try one by one the tokens that run past
/// the end of a call, so a copy is faster to match, while a call is faster to compile.
class Builder {
 public:
  explicit Builder(Rules& rules) : rules_(rules), facts_(rules.all().size()) {}

  std::vector<Automaton> automata;
  std::vector<std::string> names;

  void build(Expression root) {
    choose_copies(root);
    add("", root);
    for (size_t i = 0; i < automata.size(); ++i) {
      if (bodies_[i] < 0) continue;
      const Calls calls{[&](const Node& node) { return callee_for_rule(node); },
                        [&](const Node& node) { return callee_for_repeat(node); }};
      Automaton automaton;
      do {
        automaton = determinize(rules_, bodies_[i], calls);
      } while (finds_slow_counts(automaton));
      positions_ += automaton.size();
      if (positions_ > kMaxPositions) {
        refuse("it is too large: it expands to over {} positions", kMaxPositions);
      }
      automata[i] = std::move(automaton);
    }
  }

 private:
  struct Facts {
    double uses = 0;
    double size = 1;  // of a reference to it
    bool is_copied = false;
    bool is_settled = false;
    int unsettled_references = 0;
    std::vector<int> users;
    int callee = -1;
  };

  static double copies_of(const Node& node) {
    if (node.kind != Node::Kind::repeat) return 1;
    return node.max == kUnbounded ? std::max(node.min, 1) : node.max;
  }

  void count_uses(Expression expression, int user, double copies) {
    const Node& node = rules_[expression];
    for (const Expression part : node.parts) count_uses(part, user, copies * copies_of(node));
    if (node.kind != Node::Kind::rule) return;
    facts_[node.rule].uses += copies;
    if (user < 0) return;
    facts_[node.rule].users.push_back(user);
    ++facts_[user].unsettled_references;
  }

  [[nodiscard]] double size_of(Expression expression) const {
    const Node& node = rules_[expression];
    if (node.kind == Node::Kind::rule) return facts_[node.rule].size;
    double size = 0;
    for (const Expression part : node.parts) size += size_of(part);
    return 1 + static_cast<double>(node.text.size()) + size * std::max(copies_of(node), 1.0);
  }

  /// A rule is settled after those that it refers to. Where recursion prevents that, the first
  /// rule that is left is called, so that the smaller ones inside it can still be copied.
  void choose_copies(Expression root) {
    count_uses(root, -1, 1);
    std::vector<int> ready;
    for (int rule = 0; rule < std::ssize(facts_); ++rule) {
      count_uses(rules_.all()[rule].body, rule, 1);
      if (facts_[rule].unsettled_references == 0) ready.push_back(rule);
    }
    const auto settle = [&](int rule) {
      facts_[rule].is_settled = true;
      for (const int user : facts_[rule].users) {
        if (--facts_[user].unsettled_references == 0 && !facts_[user].is_settled)
          ready.push_back(user);
      }
    };
    for (int first = 0; first < std::ssize(facts_); ++first) {
      while (!ready.empty()) {
        const int rule = ready.back();
        ready.pop_back();
        copy_if_small(rules_.all()[rule], facts_[rule]);
        settle(rule);
      }
      if (!facts_[first].is_settled) settle(first);
    }
  }

  void copy_if_small(const Rule& rule, Facts& facts) const {
    // The size also bounds how deep copies nest.
    const double size = 1 + size_of(rule.body);
    const bool is_small = size <= 16 || (size <= 64 && is_character(rule.body));
    facts.is_copied = !rule.is_shared && (is_small || (size <= 512 && size * facts.uses <= 1024));
    if (facts.is_copied) facts.size = size;
  }

  /// A class, perhaps with alternatives such as escapes.
  [[nodiscard]] bool is_character(Expression expression) const {
    const Node& node = rules_[expression];
    if (node.kind == Node::Kind::rule) {
      return facts_[node.rule].is_copied && is_character(rules_.all()[node.rule].body);
    }
    if (node.kind != Node::Kind::choice) return node.kind == Node::Kind::characters;
    return std::ranges::any_of(node.parts, [&](Expression part) { return is_character(part); });
  }

  int add(const std::string& name, Expression body) {
    if (automata.size() == kMaxAutomata) {
      refuse("it is too large: over {} of its rules are large or recursive", kMaxAutomata);
    }
    names.push_back(name);
    bodies_.push_back(body);
    automata.emplace_back();
    return static_cast<int>(automata.size()) - 1;
  }

  int callee_for_rule(const Node& reference) {
    Facts& facts = facts_[reference.rule];
    const Rule& rule = rules_.all()[reference.rule];
    if (!facts.is_copied && facts.callee < 0) facts.callee = add(rule.name, rule.body);
    return facts.callee;
  }

  int callee_for_repeat(const Node& repeat) {
    const Expression item = repeat.parts[0];
    if (repeat.parts.size() > 1 || copies_of(repeat) <= kLongestUncounted) return -1;
    if (!by_item_.contains(item)) by_item_[item] = is_character(item) ? add_character(item) : -1;
    const int callee = by_item_[item];
    return slow_counts_.contains({Edge::Kind::counted, repeat.min, repeat.max, callee}) ? -1
                                                                                        : callee;
  }

  /// -1 unless bytes alone show where each match starts and ends.
  int add_character(Expression item) {
    Automaton character = determinize(
        rules_, item,
        {[&](const Node& node) { return callee_for_rule(node); }, [](const Node&) { return -1; }});
    if (character[0].edges.empty()) return -1;
    for (const Position& position : character) {
      for (const Edge& edge : position.edges) {
        if (position.is_final || edge.kind != Edge::Kind::bytes || edge.target == 0) return -1;
      }
    }
    if (characters_.size() == kMaxCountedClasses && !characters_.contains(character)) return -1;
    const auto [found, is_new] = characters_.try_emplace(character);
    if (is_new) {
      found->second = add("", -1);
      positions_ += character.size();
      automata.back() = std::move(character);
    }
    return found->second;
  }

  /// XGrammar counts a token's characters in one step only if a byte that starts none follows them.
  bool finds_slow_counts(const Automaton& automaton) {
    const size_t known = slow_counts_.size();
    for (const Position& position : automaton) {
      for (const Edge& edge : position.edges) {
        if (edge.kind != Edge::Kind::counted) continue;
        bool is_slow = automaton[edge.target].is_final;
        for (const Edge& next : automaton[edge.target].edges) {
          rules_.spend(automata[edge.callee][0].edges.size());
          for (const Edge& first : automata[edge.callee][0].edges) {
            is_slow |= next.kind != Edge::Kind::bytes ||
                       (next.low <= first.high && first.low <= next.high);
          }
        }
        if (is_slow) slow_counts_.insert({edge.kind, edge.low, edge.high, edge.callee});
      }
    }
    return slow_counts_.size() > known;
  }

  Rules& rules_;
  std::vector<Facts> facts_;        // of each rule
  std::vector<Expression> bodies_;  // of each automaton, or -1 for a counted character
  std::map<Expression, int> by_item_;
  std::map<Automaton, int> characters_;
  std::set<Edge> slow_counts_;  // without their targets
  size_t positions_ = 0;
};

using Marks = std::vector<std::vector<bool>>;  // by automaton and position

bool needs_callee(const Edge& edge) {
  return edge.kind == Edge::Kind::call || (edge.kind == Edge::Kind::counted && edge.low > 0);
}

/// The positions from which an automaton can end, with or without reading more bytes.
Marks find_endings(const std::vector<Automaton>& automata, bool with_bytes) {
  struct Step {
    int automaton;
    int from;
    const Edge* edge;
  };
  Marks ends(automata.size());
  std::vector<std::vector<std::vector<Step>>> awaiting(automata.size());  // indexed like `ends`
  std::vector<std::pair<int, int>> pending;
  const auto mark = [&](int automaton, int position) {
    if (!ends[automaton][position]) pending.emplace_back(automaton, position);
    ends[automaton][position] = true;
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
    const auto [automaton, position] = pending.back();
    pending.pop_back();
    for (const auto& [i, from, edge] : awaiting[automaton][position]) {
      if (ends[i][edge->target] && (!needs_callee(*edge) || ends[edge->callee][0])) mark(i, from);
    }
  }
  return ends;
}

void refuse_left_recursion(const Builder& built, const Marks& ends_at_once) {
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
        if (ends_at_once[edge.callee][0]) pending.push_back(edge.target);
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

void remove_dead_ends(Builder& built) {
  const Marks ends = find_endings(built.automata, /*with_bytes=*/true);
  if (!ends[0][0]) {
    size_t last = ends.size() - 1;
    while (ends[last][0]) --last;
    refuse("no text of finite length matches {}", last == 0 ? "it" : built.names[last]);
  }
  for (size_t i = 0; i < ends.size(); ++i) {
    for (Position& position : built.automata[i]) {
      std::erase_if(position.edges, [&](const Edge& edge) {
        return !ends[i][edge.target] || (needs_callee(edge) && !ends[edge.callee][0]);
      });
    }
  }
}

/// Where many letters lead the same way, compiling tries much of the vocabulary.
bool is_open(const Position& position) {
  constexpr int kManyLetters = 10;
  std::map<int, int> letters;  // by target
  return std::ranges::any_of(position.edges, [&](const Edge& edge) {
    const int count = std::min<int>(edge.high, 'z') - std::max<int>(edge.low, 'a') + 1;
    return edge.kind == Edge::Kind::bytes && count > 0 &&
           (letters[edge.target] += count) >= kManyLetters;
  });
}

/// Each automaton gets a copy of the table of counts.
void refuse_many_counts(const Builder& built) {
  std::set<Edge> counts;
  for (const Automaton& automaton : built.automata) {
    for (const Position& position : automaton) {
      for (const Edge& edge : position.edges) {
        if (edge.kind == Edge::Kind::counted)
          counts.insert({edge.kind, edge.low, edge.high, edge.callee});
      }
    }
  }
  if (counts.size() > kMaxAutomata)
    refuse("it is too large: it has over {} different counts", kMaxAutomata);
}

void refuse_slow_compilation(const Builder& built) {
  std::vector<ptrdiff_t> counts;
  ptrdiff_t total = 0;
  for (const Automaton& automaton : built.automata) {
    total += counts.emplace_back(std::ranges::count_if(automaton, is_open));
  }
  if (total <= kMaxOpenPositions) return;
  const std::string& name = built.names[std::ranges::max_element(counts) - counts.begin()];
  refuse("it is too large: {} positions take free text{}{}, and the limit is {}; lower a length",
         total, name.empty() ? "" : ", most in ", name, kMaxOpenPositions);
}

}  // namespace

Automata build_automata(Rules& rules, Expression root) {
  Builder builder(rules);
  builder.build(rules.sequence({root, rules.text({kEndMark})}));
  const Marks ends_at_once = find_endings(builder.automata, /*with_bytes=*/false);
  refuse_left_recursion(builder, ends_at_once);
  remove_dead_ends(builder);
  refuse_slow_compilation(builder);
  refuse_many_counts(builder);
  Automata result{.automata = std::move(builder.automata)};
  for (int i = 0; i < std::ssize(ends_at_once); ++i) {
    if (ends_at_once[i][0]) result.matching_empty.push_back(i);
  }
  return result;
}

}  // namespace cria::grammar
