#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string_view>

#include "tokenizer/chat/jinja/call.h"
#include "tokenizer/chat/jinja/syntax.h"

namespace cria::chat {

/// The variables of a block. It is shared only so that a macro can tell when it has ended.
struct Scope : std::enable_shared_from_this<Scope> {
  const Scope* outer = nullptr;
  std::map<std::string_view, Value> variables;
};

/// One rendering of a template. renderer.cpp has the statements and evaluator.cpp the expressions.
class Renderer {
 public:
  Renderer(const Dict& variables, Budget& budget) : variables_(variables), budget_(budget) {}

  Text render(const Block& body);

 private:
  enum class Flow { onward, exit_loop, next_item };

  std::shared_ptr<Scope> open_scope(const Scope* outer);
  Flow run(const Block& block, Scope& scope, Text& out);
  Flow run(const Statement& statement, Scope& scope, Text& out);
  Flow run_loop(const Statement& statement, Scope& scope, Text& out);
  Flow run_filtered(const Statement& statement, Scope& scope, Text& out);
  Flow run_with(const Statement& statement, Scope& scope, Text& out);
  Value run_macro(const Function& function, const Call& call);
  void assign(const Expression& target, const Value& value, Scope& scope);

  Value evaluate(const Expression& expression, const Scope& scope);
  Value evaluate_unpaid(const Expression& expression, const Scope& scope);
  Value look_up(const std::string& name, const Scope& scope);
  Value evaluate_strict(const Expression& expression, const Scope& scope);
  Value evaluate_call(const Expression& expression, const Scope& scope);
  Value evaluate_callee(const Expression& callee, const Scope& scope);
  bool evaluate_comparison(const Expression& expression, const Scope& scope);

  const Dict& variables_;
  Budget& budget_;
  int line_ = 1;  // of the operation that is running, for its errors
  int depth_ = 0;
  std::deque<Dict> namespaces_;
  std::deque<Loop> loops_;
};

}  // namespace cria::chat
