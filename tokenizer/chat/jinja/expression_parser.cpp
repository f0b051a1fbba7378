#include "tokenizer/chat/jinja/expression_parser.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace cria::chat {
namespace {

using Kind = Expression::Kind;

// Operators by precedence, lowest first. Jinja groups all of them from the left, even **.
constexpr std::array<std::array<std::string_view, 4>, 4> kArithmetic = {
    {{"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}}};

}  // namespace

const Lexeme& ExpressionParser::peek(size_t ahead) const {
  return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::advance() {
  const Lexeme& lexeme = peek();
  ++next_;
  return lexeme;
}

bool ExpressionParser::sees(std::string_view spelling, size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::word || lexeme.kind == Lexeme::Kind::symbol) &&
         lexeme.spelling == spelling;
}

bool ExpressionParser::accept(std::string_view spelling) {
  if (!sees(spelling)) return false;
  advance();
  return true;
}

void ExpressionParser::expect(std::string_view spelling) {
  if (!accept(spelling)) fail_expecting(quote(spelling));
}

const std::string& ExpressionParser::expect(Lexeme::Kind kind, std::string_view description) {
  if (peek().kind != kind) fail_expecting(description);
  return advance().spelling;
}

void ExpressionParser::fail_expecting(std::string_view description) const {
  throw syntax_error(peek().line,
                     fmt::format("expected {}, got {}", description, quote(peek().spelling)));
}

Level ExpressionParser::nest() {
  if (nesting_ == kMaxNesting) {
    throw at_line(peek().line,
                  unsupported(fmt::format("nesting deeper than {} levels", kMaxNesting)));
  }
  return {nesting_, kMaxNesting};
}

Expression ExpressionParser::constant(Value value) const {
  return {.line = peek().line, .constant = std::move(value)};
}

Expression ExpressionParser::node(Kind kind, std::string_view name) const {
  return {.kind = kind, .line = peek().line, .name = std::string(name)};
}

Expression ExpressionParser::adopt(Expression parent, Expression operand) {
  // A chain such as a + b + c is read by a loop, but is evaluated and destroyed by recursion.
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > kMaxDepth) {
    throw at_line(parent.line,
                  unsupported(fmt::format("a chain of more than {} operations", kMaxDepth)));
  }
  parent.operands.push_back(std::move(operand));
  return parent;
}

Expression ExpressionParser::expressions(bool with_conditional) {
  const auto one = [&] { return with_conditional ? expression() : logical(/*is_or=*/true); };
  Expression first = one();
  if (!sees(",")) return first;
  Expression tuple = adopt(node(Kind::tuple), std::move(first));
  while (accept(",") && !sees(")") && peek().kind != Lexeme::Kind::end_tag) {
    tuple = adopt(std::move(tuple), one());
  }
  return tuple;
}

Expression ExpressionParser::target() {
  const Level level = nest();
  Expression tuple = node(Kind::tuple);
  for (;;) {
    Expression one;
    if (accept("(")) {
      one = target();
      expect(")");
    } else {
      one = node(Kind::variable, expect(Lexeme::Kind::word, "a name"));
      if (accept(".")) {
        one = adopt(node(Kind::attribute, expect(Lexeme::Kind::word, "a name")), std::move(one));
      }
    }
    if (tuple.operands.empty() && !sees(",")) return one;
    tuple = adopt(std::move(tuple), std::move(one));
    if (!accept(",") || sees(")")) return tuple;
  }
}

Expression ExpressionParser::expression() {
  const Level level = nest();
  Expression result = logical(/*is_or=*/true);
  while (accept("if")) {
    result = adopt(node(Kind::conditional), std::move(result));
    result = adopt(std::move(result), logical(/*is_or=*/true));
    result = adopt(std::move(result), accept("else") ? expression() : constant({}));
  }
  return result;
}

Expression ExpressionParser::logical(bool is_or) {
  const auto side = [&] { return is_or ? logical(/*is_or=*/false) : negation(); };
  Expression result = side();
  while (accept(is_or ? "or" : "and")) {
    result = adopt(node(is_or ? Kind::logical_or : Kind::logical_and), std::move(result));
    result = adopt(std::move(result), side());
  }
  return result;
}

Expression ExpressionParser::negation() {
  if (!accept("not")) return comparison();
  const Level level = nest();
  Expression result = node(Kind::logical_not);
  return adopt(std::move(result), negation());
}

Expression ExpressionParser::comparison() {
  Expression result = arithmetic(0);
  for (bool chained = false;; chained = true) {
    std::string_view symbol;
    for (const std::string_view candidate : {"==", "!=", "<", "<=", ">", ">=", "in"}) {
      if (sees(candidate)) symbol = candidate;
    }
    if (sees("in", 1) && accept("not")) symbol = "not in";
    if (symbol.empty()) return result;
    Expression relation = node(Kind::relation, symbol);
    advance();
    if (!chained) result = adopt(node(Kind::comparison), std::move(result));
    result = adopt(std::move(result), adopt(std::move(relation), arithmetic(0)));
  }
}

Expression ExpressionParser::arithmetic(size_t precedence) {
  if (precedence == kArithmetic.size()) return unary(/*with_filters=*/true);
  Expression result = arithmetic(precedence + 1);
  while (std::ranges::any_of(kArithmetic[precedence], [&](auto symbol) { return sees(symbol); })) {
    result = adopt(node(Kind::arithmetic, peek().spelling), std::move(result));
    advance();
    result = adopt(std::move(result), arithmetic(precedence + 1));
  }
  return result;
}

Expression ExpressionParser::unary(bool with_filters) {
  Expression result;
  if (sees("-") || sees("+")) {
    const Level level = nest();
    result = accept("+") ? adopt(node(Kind::arithmetic, "+"), constant(0))
                         : node(Kind::negative, advance().spelling);
    result = adopt(std::move(result), unary(/*with_filters=*/false));
  } else {
    result = postfix(primary());
  }
  while (with_filters && (sees("|") || sees("is"))) {
    result = advance().spelling == "|" ? filter(std::move(result)) : test(std::move(result));
  }
  return result;
}

Expression ExpressionParser::primary() {
  if (accept("true") || accept("True")) return constant(true);
  if (accept("false") || accept("False")) return constant(false);
  if (accept("none") || accept("None")) return constant(Value::none());
  if (accept("[")) return collection(Kind::list, "]");
  if (accept("{")) return collection(Kind::dict, "}");
  if (accept("(")) {
    Expression inner = sees(")") ? node(Kind::tuple) : expressions();
    expect(")");
    return inner;
  }
  if (peek().kind == Lexeme::Kind::integer || peek().kind == Lexeme::Kind::real) return number();
  if (peek().kind != Lexeme::Kind::string) {
    return node(Kind::variable, expect(Lexeme::Kind::word, "an expression"));
  }
  Text text;
  while (peek().kind == Lexeme::Kind::string) text.append(advance().spelling);
  return constant(std::move(text));
}

Expression ExpressionParser::number() {
  const Lexeme& lexeme = advance();
  const auto read = [&](auto value) {
    const std::string& digits = lexeme.spelling;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), value).ec != std::errc()) {
      throw at_line(lexeme.line, unsupported("a number beyond 64 bits"));
    }
    return constant(value);
  };
  return lexeme.kind == Lexeme::Kind::integer ? read(int64_t{0}) : read(0.0);
}

Expression ExpressionParser::collection(Kind kind, std::string_view close) {
  Expression result = node(kind);
  while (!sees(close)) {
    result = adopt(std::move(result), expression());
    if (kind == Kind::dict) {
      expect(":");
      result = adopt(std::move(result), expression());
    }
    if (!accept(",")) break;
  }
  expect(close);
  return result;
}

Expression ExpressionParser::postfix(Expression object) {
  for (;;) {
    if (sees("(")) {
      object = arguments(adopt(node(Kind::call), std::move(object)));
    } else if (accept("[")) {
      object = subscript(std::move(object));
    } else if (!accept(".")) {
      return object;
    } else if (peek().kind == Lexeme::Kind::integer) {
      object = adopt(node(Kind::item), std::move(object));
      object = adopt(std::move(object), number());
    } else {
      object =
          adopt(node(Kind::attribute, expect(Lexeme::Kind::word, "a name")), std::move(object));
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  const auto part = [&] { return sees(":") || sees("]") ? constant(Value::none()) : expression(); };
  Expression result = adopt(node(Kind::item), std::move(object));
  result = adopt(std::move(result), sees("]") ? expression() : part());
  if (const Value& key = result.operands[1].constant; key.is(Value::Kind::string)) {
    result.name = key.text().view();
  }
  if (accept(":")) {
    result.kind = Kind::slice;
    result = adopt(std::move(result), part());
    result = adopt(std::move(result), accept(":") ? part() : constant(Value::none()));
  }
  expect("]");
  return result;
}

Expression ExpressionParser::filter(Expression input) {
  Expression result =
      adopt(node(Kind::filter, expect(Lexeme::Kind::word, "a filter's name")), std::move(input));
  if (!sees("(")) return result;
  return arguments(std::move(result));
}

Expression ExpressionParser::test(Expression input) {
  const bool negated = accept("not");
  Expression result =
      adopt(node(Kind::test, expect(Lexeme::Kind::word, "a test's name")), std::move(input));
  // One argument needs no brackets: `n is divisibleby 3`.
  const bool at_operand = peek().kind != Lexeme::Kind::symbol &&
                          peek().kind != Lexeme::Kind::end_tag && !sees("else") && !sees("or") &&
                          !sees("and") && !sees("if");
  if (sees("(")) {
    result = arguments(std::move(result));
  } else if (at_operand || sees("[") || sees("{")) {
    result = adopt(std::move(result), postfix(primary()));
  }
  if (!negated) return result;
  return adopt(node(Kind::logical_not), std::move(result));
}

Expression ExpressionParser::arguments(Expression call) {
  expect("(");
  while (!sees(")")) {
    if (sees("*") || sees("**")) {
      Expression unpacked = node(Kind::unpacked, advance().spelling);
      call = adopt(std::move(call), adopt(std::move(unpacked), expression()));
    } else if (sees("=", 1)) {
      Expression keyword = node(Kind::keyword, expect(Lexeme::Kind::word, "a name"));
      keyword.constant = Text(keyword.name);
      advance();
      call = adopt(std::move(call), adopt(std::move(keyword), expression()));
    } else {
      call = adopt(std::move(call), expression());
    }
    if (!accept(",")) break;
  }
  expect(")");
  return call;
}

}  // namespace cria::chat
