#include "engine/grammar/syntax/gbnf.h"

#include <algorithm>
#include <map>

#include "engine/base/quote.h"
#include "engine/grammar/syntax/scanner.h"
#include "tokenizer/unicode.h"

namespace cria::grammar {
namespace {

/// A rule's alternatives, split by whether they end in the rule itself. `r ::= a r | b` gives `a`
/// and `b`, and can be matched as `a* b`.
struct TailRecursion {
  std::vector<Expression> before_self;
  std::vector<Expression> without_self;
};

TailRecursion split_tail(Rules& rules, Expression expression, Expression self) {
  if (expression == self) return {.before_self = {rules.text("")}};
  const Node node = rules[expression];  // a copy, since nodes move as more are added
  TailRecursion split;
  if (node.kind == Node::Kind::sequence && !node.parts.empty()) {
    split = split_tail(rules, node.parts.back(), self);
    for (std::vector<Expression>* endings : {&split.before_self, &split.without_self}) {
      if (split.before_self.empty() || endings->empty()) continue;
      std::vector<Expression> parts = node.parts;
      parts.back() = rules.choice(*endings);
      *endings = {rules.sequence(std::move(parts))};
    }
  } else if (node.kind == Node::Kind::choice ||
             (node.kind == Node::Kind::repeat && node.min == 0 && node.max == 1)) {
    if (node.kind == Node::Kind::repeat) split.without_self.push_back(rules.text(""));
    for (const Expression part : node.parts) {
      const auto [before, without] = split_tail(rules, part, self);
      split.before_self.insert(split.before_self.end(), before.begin(), before.end());
      split.without_self.insert(split.without_self.end(), without.begin(), without.end());
    }
  }
  return split.before_self.empty() ? TailRecursion{.without_self = {expression}} : split;
}

class GbnfReader final : Scanner {
 public:
  GbnfReader(Rules& rules, std::string_view text) : Scanner(text), rules_(rules) {}

  Expression read() {
    for (skip_space(); !rest().empty();) {
      const std::string_view name = take_name();
      skip_space();
      if (name.empty() || !take("::=")) fail("expected a rule, such as: name ::= \"text\"");
      const Expression reference = refer_to(name);
      if (rules_.rule_of(reference).body >= 0) fail(describe(name) + " is defined twice");
      // A loop is far faster to match than a rule such as: space ::= " " space?
      const auto [loop, ending] = split_tail(rules_, read_choice(0), reference);
      if (sees(")")) fail("a \")\" closes nothing");
      if (ending.empty()) refuse("{} never ends", describe(name));
      Expression body = rules_.choice(ending);
      if (!loop.empty()) {
        body = rules_.sequence({rules_.repeat(rules_.choice(loop), 0, kUnbounded), body});
      }
      rules_.rule_of(reference).body = body;
    }
    if (!names_.contains("root")) refuse("there is no rule \"root\" to start from");
    for (const auto& [name, mention] : names_) {
      at_ = mention.at;
      if (rules_.rule_of(mention.reference).body < 0) fail(describe(name) + " is not defined");
    }
    return refer_to("root");
  }

 private:
  struct Mention {
    Expression reference;
    size_t at;
  };

  [[noreturn]] void fail(std::string_view problem) const override {
    refuse("line {}: {}", 1 + std::ranges::count(text_.substr(0, at_), '\n'), problem);
  }

  static std::string describe(std::string_view name) { return "the rule " + quote(name); }

  void skip_space() {
    for (skip_any_of(" \t\r\n"); sees("#"); skip_any_of(" \t\r\n")) {
      at_ = std::min(text_.find_first_of("\r\n", at_), text_.size());
    }
  }

  std::string_view take_name() {
    const size_t start = at_;
    skip_any_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    return text_.substr(start, at_ - start);
  }

  Expression refer_to(std::string_view name) {
    const auto [found, is_new] = names_.try_emplace(name);
    if (is_new) found->second = {rules_.declare({.name = describe(name)}), at_};
    return found->second.reference;
  }

  bool sees_next_rule() {
    const size_t start = at_;
    take_name();
    skip_space();
    const bool is_rule = sees("::=");
    at_ = start;
    return is_rule;
  }

  Expression read_choice(int depth) {
    if (depth > kMaxGroupDepth) fail(fmt::format("groups nest deeper than {}", kMaxGroupDepth));
    std::vector<Expression> alternatives;
    do {
      std::vector<Expression> parts;
      for (skip_space(); !rest().empty() && !sees("|") && !sees(")") && !sees_next_rule();) {
        Expression part = read_atom(depth);
        for (skip_space(); const std::optional<Count> count = take_count(" \t"); skip_space()) {
          part = rules_.repeat(part, count->min, count->max);
        }
        parts.push_back(part);
      }
      alternatives.push_back(rules_.sequence(std::move(parts)));
    } while (take("|"));
    return rules_.choice(std::move(alternatives));
  }

  Expression read_atom(int depth) {
    if (take(".")) return rules_.characters(complement({}));
    if (take("[")) return read_class();
    if (take("\"")) {
      std::string literal;
      while (!take("\"")) tokenizer::append_utf8(read_character("a string"), literal);
      return rules_.text(std::move(literal));
    }
    if (take("(")) {
      const Expression group = read_choice(depth + 1);
      if (!take(")")) fail("a \"(\" is not closed");
      return group;
    }
    if (sees("<") || sees("!<")) fail("tokens in angle brackets are not supported");
    const std::string_view name = take_name();
    if (name.empty()) fail("unexpected " + quote(rest().substr(0, rest().find_first_of("\r\n"))));
    return refer_to(name);
  }

  Expression read_class() {
    const bool is_negated = take("^");
    Characters characters;
    while (!take("]")) {
      const char32_t first = read_character("a class");
      const char32_t last = !sees("-]") && take("-") ? read_character("a class") : first;
      if (last < first) fail("a range runs backwards");
      characters.emplace_back(first, last);
    }
    return rules_.characters(is_negated ? complement(characters) : characters);
  }

  char32_t read_character(std::string_view within) {
    if (take("\r\n")) return '\n';
    if (!take("\\")) return take_character(within);
    if (take("x")) return take_hex(2);
    if (take("u")) return take_hex(4);
    if (take("U")) return take_hex(8);
    if (take("t")) return '\t';
    if (take("r")) return '\r';
    if (take("n")) return '\n';
    if (rest().substr(0, 1).find_first_not_of(R"(\"[]-^)") != 0) return take_character(within);
    fail("unknown escape " + quote(text_.substr(at_ - 1, 2)));
  }

  Rules& rules_;
  std::map<std::string_view, Mention> names_;
};

}  // namespace

Expression read_gbnf(Rules& rules, std::string_view text) { return GbnfReader(rules, text).read(); }

}  // namespace cria::grammar
