#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tokenizer/chat/jinja/lexer.h"
#include "tokenizer/chat/jinja/syntax.h"

namespace cria::chat {

/// A cursor over a template's lexemes that reads expressions, with Jinja's precedence.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  [[nodiscard]] const Lexeme& peek(size_t ahead = 0) const;
  const Lexeme& advance();
  /// Whether this word or symbol is there.
  [[nodiscard]] bool sees(std::string_view spelling, size_t ahead = 0) const;
  bool accept(std::string_view spelling);
  void expect(std::string_view spelling);
  const std::string& expect(Lexeme::Kind kind, std::string_view description);
  /// Counts a level of nesting while the result lives.
  [[nodiscard]] Level nest();

  Expression expression();
  /// Also a tuple without brackets. In a `for`, an `if` does not belong to the expression.
  Expression expressions(bool with_conditional = true);
  /// A variable, a namespace's attribute, or a tuple of targets.
  Expression target();
  /// Applies the filter whose name is next.
  Expression filter(Expression input);

  [[nodiscard]] Expression constant(Value value) const;
  [[nodiscard]] Expression node(Expression::Kind kind, std::string_view name = {}) const;
  /// `parent` with one more operand.
  [[nodiscard]] static Expression adopt(Expression parent, Expression operand);

 private:
  [[noreturn]] void fail_expecting(std::string_view description) const;
  Expression logical(bool is_or);
  Expression negation();
  Expression comparison();
  Expression arithmetic(size_t precedence);
  Expression unary(bool with_filters);
  Expression primary();
  Expression number();
  Expression collection(Expression::Kind kind, std::string_view close);
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression test(Expression input);
  Expression arguments(Expression call);

  std::vector<Lexeme> lexemes_;
  size_t next_ = 0;
  int nesting_ = 0;
};

}  // namespace cria::chat
