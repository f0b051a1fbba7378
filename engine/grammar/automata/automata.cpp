#include "engine/grammar/automata/automata.h"

#include <algorithm>
#include <map>
#include <set>

#include "engine/grammar/automata/checks.h"
#include "engine/grammar/automata/determinizer.h"

namespace cria::grammar {
namespace {

constexpr int kLongestUnrolled = 4;
constexpr size_t kMaxCountedClasses = 64;  // each has a mask for every length of token

/// Builds the automata, choosing for each rule between inlining and calling it. Inlining is faster
/// to match, since the matcher must try one by one the tokens that run past the end of a call.
/// Calling is faster to compile, since there are fewer states to find masks for.
class Builder {
 public:
  explicit Builder(Rules& rules) : rules_(rules), usage_(rules.all().size()) {}

  std::vector<Automaton> automata;
  std::vector<std::string> names;

  void build(Expression root) {
    choose_inlined_rules(root);
    add("", root);
    for (size_t i = 0; i < automata.size(); ++i) {
      if (bodies_[i] < 0) continue;
      const Calls calls{[&](const Node& node) { return callee_for_rule(node); },
                        [&](const Node& node) { return callee_for_repeat(node); }};
      Automaton automaton;
      do {
        automaton = determinize(rules_, bodies_[i], calls);
      } while (finds_slow_counts(automaton));
      states_ += automaton.size();
      if (states_ > kMaxStates) {
        refuse("it is too large: it expands to over {} states", kMaxStates);
      }
      automata[i] = std::move(automaton);
    }
  }

 private:
  struct Usage {
    double uses = 0;  // counting each copy that unrolling a repeat would make
    double size = 1;  // that a reference to the rule adds: 1 unless it is inlined
    bool is_inlined = false;
    bool is_decided = false;
    int undecided_references = 0;
    std::vector<int> users;  // the rules that refer to it
    int callee = -1;         // its automaton, once it has one
  };

  static double copies_of(const Node& node) {
    if (node.kind != Node::Kind::repeat) return 1;
    return node.max == kUnbounded ? std::max(node.min, 1) : node.max;
  }

  void count_uses(Expression expression, int user, double copies) {
    const Node& node = rules_[expression];
    for (const Expression part : node.parts) count_uses(part, user, copies * copies_of(node));
    if (node.kind != Node::Kind::rule) return;
    usage_[node.rule].uses += copies;
    if (user < 0) return;
    usage_[node.rule].users.push_back(user);
    ++usage_[user].undecided_references;
  }

  [[nodiscard]] double size_of(Expression expression) const {
    const Node& node = rules_[expression];
    if (node.kind == Node::Kind::rule) return usage_[node.rule].size;
    double size = 0;
    for (const Expression part : node.parts) size += size_of(part);
    return 1 + static_cast<double>(node.text.size()) + size * std::max(copies_of(node), 1.0);
  }

  /// A rule is decided after those that it refers to. Where recursion prevents that, the first
  /// undecided rule is called, so that the smaller ones inside it can still be inlined.
  void choose_inlined_rules(Expression root) {
    count_uses(root, -1, 1);
    std::vector<int> ready;
    for (int rule = 0; rule < std::ssize(usage_); ++rule) {
      count_uses(rules_.all()[rule].body, rule, 1);
      if (usage_[rule].undecided_references == 0) ready.push_back(rule);
    }
    const auto mark_decided = [&](int rule) {
      usage_[rule].is_decided = true;
      for (const int user : usage_[rule].users) {
        if (--usage_[user].undecided_references == 0 && !usage_[user].is_decided)
          ready.push_back(user);
      }
    };
    for (int first = 0; first < std::ssize(usage_); ++first) {
      while (!ready.empty()) {
        const int rule = ready.back();
        ready.pop_back();
        inline_if_small(rules_.all()[rule], usage_[rule]);
        mark_decided(rule);
      }
      if (!usage_[first].is_decided) mark_decided(first);
    }
  }

  void inline_if_small(const Rule& rule, Usage& usage) const {
    // The limit on size also bounds how deep inlined rules nest.
    const double size = 1 + size_of(rule.body);
    const bool is_small = size <= 16 || (size <= 64 && is_character(rule.body));
    usage.is_inlined = !rule.is_shared && (is_small || (size <= 512 && size * usage.uses <= 1024));
    if (usage.is_inlined) usage.size = size;
  }

  /// Whether it is a class of characters, or a choice that includes one, as with escapes.
  [[nodiscard]] bool is_character(Expression expression) const {
    const Node& node = rules_[expression];
    if (node.kind == Node::Kind::rule) {
      return usage_[node.rule].is_inlined && is_character(rules_.all()[node.rule].body);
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
    Usage& usage = usage_[reference.rule];
    const Rule& rule = rules_.all()[reference.rule];
    if (!usage.is_inlined && usage.callee < 0) usage.callee = add(rule.name, rule.body);
    return usage.callee;
  }

  int callee_for_repeat(const Node& repeat) {
    const Expression item = repeat.parts[0];
    if (copies_of(repeat) <= kLongestUnrolled) return -1;
    if (!callee_by_item_.contains(item))
      callee_by_item_[item] = is_character(item) ? add_character(item) : -1;
    const int callee = callee_by_item_[item];
    return slow_counts_.contains({Edge::Kind::counted, repeat.min, repeat.max, callee}) ? -1
                                                                                        : callee;
  }

  /// The automaton that a counted edge calls for `item`. It is -1 unless the bytes alone show where
  /// each match starts and ends.
  int add_character(Expression item) {
    Automaton character = determinize(
        rules_, item,
        {[&](const Node& node) { return callee_for_rule(node); }, [](const Node&) { return -1; }});
    if (character[0].edges.empty()) return -1;
    for (const State& state : character) {
      for (const Edge& edge : state.edges) {
        if (state.is_final || edge.kind != Edge::Kind::bytes || edge.target == 0) return -1;
      }
    }
    if (characters_.size() == kMaxCountedClasses && !characters_.contains(character)) return -1;
    const auto [found, is_new] = characters_.try_emplace(character);
    if (is_new) {
      found->second = add("", -1);
      states_ += character.size();
      automata.back() = std::move(character);
    }
    return found->second;
  }

  /// XGrammar counts quickly only if the bytes that may follow a counted edge cannot start its
  /// character. Other counted edges are noted, to be unrolled. Returns whether any is new.
  bool finds_slow_counts(const Automaton& automaton) {
    const size_t known = slow_counts_.size();
    for (const State& state : automaton) {
      for (const Edge& edge : state.edges) {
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
  std::vector<Usage> usage_;        // of each rule
  std::vector<Expression> bodies_;  // of each automaton, or -1 for a counted character
  std::map<Expression, int> callee_by_item_;
  std::map<Automaton, int> characters_;  // the index of each counted character
  std::set<Edge> slow_counts_;           // each with a target of 0
  size_t states_ = 0;
};

}  // namespace

Automata build_automata(Rules& rules, Expression root) {
  Builder builder(rules);
  builder.build(rules.sequence({root, rules.text({kEndMark})}));
  return check_automata({std::move(builder.automata), std::move(builder.names)});
}

}  // namespace cria::grammar
