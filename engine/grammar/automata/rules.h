#pragma once

// The common form that schemas, regexes and GBNF are read into: named rules, each with a tree of
// expressions as its body.

#include <fmt/format.h>

#include <climits>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "cria/error.h"

namespace cria::grammar {

/// Rejects the constraint. `parse` adds the name of the request's key to the message.
template <class... Arguments>
[[noreturn]] void refuse(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
  throw Error(ErrorCode::invalid_request,
              fmt::format(format, std::forward<Arguments>(arguments)...));
}

constexpr int kUnbounded = INT_MAX;
constexpr int kMaxCount = 1'000'000;  ///< The largest bound of a repeat.
constexpr int kMaxGroupDepth = 64;
constexpr char32_t kLastCharacter = 0x10FFFF;

/// Ranges of code points, both ends included, in any order.
using Characters = std::vector<std::pair<char32_t, char32_t>>;

/// The rest of Unicode, in order and without the surrogates.
Characters complement(Characters characters);

/// The index of a `Node` in its `Rules`.
using Expression = int;

/// Between two states of a graph, which are numbered from 0 without large gaps.
struct Link {
  static constexpr int kStart = 0;
  static constexpr int kEnd = 1;

  int from;
  int to;
};

struct Node {
  enum class Kind : uint8_t {
    text,
    characters,
    sequence,
    choice,
    repeat,  ///< `parts[0]` from `min` to `max` times.
    graph,   ///< The parts on any path from the start to the end. Each part is on one link.
    both,    ///< The intersection of two parts, neither of which refers to a rule.
    except,  ///< The difference of two such parts.
    rule,    ///< A reference to the rule whose index is `rule`.
  };

  Kind kind = Kind::text;
  std::string text;
  Characters characters;  ///< Sorted, and without overlaps.
  std::vector<Expression> parts;
  std::vector<Link> links;  ///< For each part of a graph.
  int min = 0;
  int max = 0;
  int rule = 0;
  int depth = 0;  ///< The levels of expressions below this one.
};

struct Rule {
  std::string name;  ///< For messages.
  Expression body = -1;
  bool is_shared = false;  ///< Never inlined, since each copy's masks would be slow to compile.
};

/// Thrown by rules that have had their allowance. It is no verdict on the constraint, so no
/// `Error`.
struct AllowanceSpent {};

class Rules {
 public:
  /// `allowance` is in the operations of `spend`.
  explicit Rules(size_t allowance = SIZE_MAX) : allowance_(allowance) {}

  Expression text(std::string bytes);
  Expression characters(Characters characters);
  Expression sequence(std::vector<Expression> parts);
  /// With no parts, it matches nothing.
  Expression choice(std::vector<Expression> parts);
  Expression repeat(Expression item, int min, int max);
  Expression graph(std::vector<Expression> parts, std::vector<Link> links);
  Expression both(Expression first, Expression second);
  Expression except(Expression wanted, Expression unwanted);
  /// A reference to a new rule, whose body may come later.
  Expression declare(Rule rule);

  [[nodiscard]] const Node& operator[](Expression expression) const { return nodes_[expression]; }
  [[nodiscard]] Rule& rule_of(Expression reference) { return rules_[nodes_[reference].rule]; }
  [[nodiscard]] const std::vector<Rule>& all() const { return rules_; }

  /// Counts work, in operations of some nanoseconds each, and refuses a grammar that takes too
  /// many. Unlike a clock, this gives the same answer on every machine.
  void spend(size_t operations);

 private:
  Expression add(Node node);

  std::vector<Node> nodes_;
  std::vector<Rule> rules_;
  size_t allowance_;
  size_t operations_ = 0;
};

}  // namespace cria::grammar
