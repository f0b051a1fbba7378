// Reads a template's statements.

#include <algorithm>
#include <initializer_list>

#include "tokenizer/chat/jinja/expression_parser.h"
#include "tokenizer/chat/jinja/template.h"

namespace cria::chat {
namespace {

using Tags = std::initializer_list<std::string_view>;

class Parser {
  using Kind = Statement::Kind;

 public:
  explicit Parser(std::string_view source) : in_(lex(source)) {}

  /// Reads up to the name of one of the `ends`, or to the end of the template if there are none.
  Block block(Tags ends, int first_line) {
    const Level level = in_.nest();
    Block body;
    for (;;) {
      const Lexeme& lexeme = in_.advance();
      Statement statement{.line = lexeme.line};
      if (lexeme.kind == Lexeme::Kind::end) {
        if (std::empty(ends)) return body;
        throw syntax_error(first_line, fmt::format("this block has no {}", *std::rbegin(ends)));
      }
      if (lexeme.kind == Lexeme::Kind::text) {
        statement.expressions.push_back(in_.constant(Text(lexeme.spelling)));
      } else if (lexeme.kind == Lexeme::Kind::start_print) {
        statement.expressions.push_back(in_.expressions());
        end_tag();
      } else if (std::ranges::any_of(ends, [&](std::string_view end) { return in_.sees(end); })) {
        return body;
      } else {
        read_tag(statement);
        end_tag();
      }
      body.push_back(std::move(statement));
    }
  }

 private:
  void end_tag() { in_.expect(Lexeme::Kind::end_tag, "the end of the tag"); }

  /// Reads from the end of a tag through the name of the next part's, which it returns.
  const std::string& part(Statement& statement, Tags ends) {
    in_.accept(":");
    end_tag();
    statement.blocks.push_back(block(ends, statement.line));
    return in_.advance().spelling;
  }

  const std::string& part(Statement& statement, Tags ends, bool in_loop) {
    const bool outer = std::exchange(in_loop_, in_loop);
    const std::string& end = part(statement, ends);
    in_loop_ = outer;
    return end;
  }

  void read_tag(Statement& statement) {
    const std::string& tag = in_.expect(Lexeme::Kind::word, "a tag's name");
    if (tag == "if") return read_branch(statement);
    if (tag == "for") return read_loop(statement);
    if (tag == "set") return read_set(statement);
    if (tag == "macro") return read_macro(statement);
    if (tag == "with") return read_with(statement);
    if (tag == "filter") {
      statement.kind = Kind::filter;
      statement.expressions.push_back(filters(in_.filter(block_output())));
      part(statement, {"endfilter"});
    } else if (tag == "generation") {  // It marks the assistant's text, for training.
      statement.kind = Kind::with;
      part(statement, {"endgeneration"}, /*in_loop=*/false);
    } else if (tag == "break" || tag == "continue") {
      if (!in_loop_) throw syntax_error(statement.line, tag + " is outside any loop");
      statement.kind = tag == "break" ? Kind::exit_loop : Kind::next_item;
    } else if (tag.starts_with("end") || tag == "else" || tag == "elif") {
      throw syntax_error(statement.line, "unexpected " + quote(tag));
    } else {
      throw at_line(statement.line, unsupported("the tag " + quote(tag)));
    }
  }

  void read_branch(Statement& statement) {
    statement.kind = Kind::branch;
    std::string_view next = "elif";
    while (next == "elif") {
      statement.expressions.push_back(in_.expressions());
      next = part(statement, {"elif", "else", "endif"});
    }
    if (next == "else") part(statement, {"endif"});
  }

  void read_loop(Statement& statement) {
    statement.kind = Kind::loop;
    statement.expressions.push_back(in_.target());
    in_.expect("in");
    statement.expressions.push_back(in_.expressions(/*with_conditional=*/false));
    statement.expressions.push_back(in_.accept("if") ? in_.expression() : in_.constant(true));
    if (in_.sees("recursive")) throw at_line(statement.line, unsupported("a recursive loop"));
    if (part(statement, {"else", "endfor"}, /*in_loop=*/true) == "else") {
      part(statement, {"endfor"});
    }
    statement.blocks.resize(2);
  }

  void read_set(Statement& statement) {
    statement.expressions.push_back(in_.target());
    statement.kind = in_.accept("=") ? Kind::set : Kind::set_block;
    if (statement.kind == Kind::set) return statement.expressions.push_back(in_.expressions());
    statement.expressions.push_back(filters(block_output()));
    part(statement, {"endset"});
  }

  void read_with(Statement& statement) {
    statement.kind = Kind::with;
    while (in_.peek().kind != Lexeme::Kind::end_tag) {
      if (!statement.expressions.empty()) in_.expect(",");
      statement.expressions.push_back(in_.target());
      in_.expect("=");
      statement.expressions.push_back(in_.expression());
    }
    part(statement, {"endwith"});
  }

  void read_macro(Statement& statement) {
    statement.kind = Kind::macro;
    statement.name = in_.expect(Lexeme::Kind::word, "the macro's name");
    in_.expect("(");
    while (!in_.accept(")")) {
      if (!statement.expressions.empty()) in_.expect(",");
      Expression parameter =
          in_.node(Expression::Kind::keyword, in_.expect(Lexeme::Kind::word, "a name"));
      if (in_.accept("=")) parameter.operands.push_back(in_.expression());
      statement.expressions.push_back(std::move(parameter));
    }
    part(statement, {"endmacro"}, /*in_loop=*/false);
  }

  [[nodiscard]] Expression block_output() const {
    return in_.node(Expression::Kind::variable, kBlockOutput);
  }

  Expression filters(Expression input) {
    while (in_.accept("|")) input = in_.filter(std::move(input));
    return input;
  }

  ExpressionParser in_;
  bool in_loop_ = false;
};

}  // namespace

Template::Template(std::string_view source) : body_(Parser(source).block({}, 1)) {
  note_constants(body_);
}

void Template::note_constants(const Block& block) {
  for (const Statement& statement : block) {
    for (const Expression& expression : statement.expressions) note_constants(expression);
    for (const Block& inner : statement.blocks) note_constants(inner);
  }
}

void Template::note_constants(const Expression& expression) {
  const Value& constant = expression.constant;
  if (constant.is(Value::Kind::string)) constants_.emplace(constant.text().view());
  for (const Expression& operand : expression.operands) note_constants(operand);
}

}  // namespace cria::chat
