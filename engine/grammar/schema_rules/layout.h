#pragma once

// JSON's punctuation. Within an object or array, an optional space follows each token but the last.

#include <map>
#include <utility>
#include <vector>

#include "engine/grammar/automata/rules.h"

namespace cria::grammar {

/// What a list has before its first element, before each later one, and in place of any.
struct Joints {
  Expression first;
  Expression next;
  Expression none;
};

class Layout {
 public:
  explicit Layout(Rules& rules)
      : rules_(rules),
        space_(rules.repeat(rules.text(" "), 0, 1)),
        comma_(rules.sequence({rules.text(","), space_})),
        empty_(rules.text("")) {}

  [[nodiscard]] Expression comma() const { return comma_; }
  [[nodiscard]] Joints joints() const { return {empty_, comma_, empty_}; }
  Expression item(Expression value) { return rules_.sequence({value, space_}); }
  Expression member(Expression key, Expression value) {
    return rules_.sequence({key, space_, rules_.text(":"), space_, value, space_});
  }
  Expression array(Expression items) {
    return rules_.sequence({rules_.text("["), space_, items, rules_.text("]")});
  }
  Expression object(Expression members) {
    return rules_.sequence({rules_.text("{"), space_, members, rules_.text("}")});
  }

 private:
  Rules& rules_;
  Expression space_;
  Expression comma_;
  Expression empty_;
};

/// The items of an array or the members of an object, as paths between states that the caller
/// numbers. They start at {0, 0}.
class ListGraph {
 public:
  using State = std::pair<int, int>;

  ListGraph(Rules& rules, Joints joints) : rules_(rules), joints_(joints), empty_(rules.text("")) {}

  void write(State from, bool is_first, Expression element, State to) {
    // Paths that write one element on their way to one state share its copy.
    const auto [entry, is_new] = entries_.try_emplace({element, to});
    if (is_new) {
      entry->second = count_++;
      link(entry->second, element, number(to));
    }
    link(number(from), is_first ? joints_.first : joints_.next, entry->second);
  }
  void skip(State from, State to) { link(number(from), empty_, number(to)); }
  void end(State from, bool is_empty) {
    link(number(from), is_empty ? joints_.none : empty_, Link::kEnd);
  }

  Expression finish() && { return rules_.graph(std::move(parts_), std::move(links_)); }

 private:
  int number(State state) {
    const auto [found, is_new] = numbers_.try_emplace(state, count_);
    if (is_new) ++count_;
    return found->second;
  }

  void link(int from, Expression part, int to) {
    rules_.spend(30);
    parts_.push_back(part);
    links_.push_back({from, to});
  }

  Rules& rules_;
  Joints joints_;
  Expression empty_;
  int count_ = Link::kEnd + 1;
  std::map<State, int> numbers_{{{0, 0}, Link::kStart}};
  std::map<std::pair<Expression, State>, int> entries_;
  std::vector<Expression> parts_;
  std::vector<Link> links_;
};

}  // namespace cria::grammar
