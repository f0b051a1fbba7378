// The half of `Renderer` that evaluates expressions.

#include <span>

#include "tokenizer/chat/jinja/builtins.h"
#include "tokenizer/chat/jinja/operators.h"
#include "tokenizer/chat/jinja/renderer.h"
#include "tokenizer/chat/jinja/subscripts.h"

namespace cria::chat {
namespace {

using Kind = Expression::Kind;

/// Gives an undefined value its name, so that a later error can say what was missing.
Value named_if_undefined(Value value, const std::string& name) {
  if (!value.is(Value::Kind::undefined) || name.empty()) return value;
  return Value::undefined(name);
}

Dict dict_of(const Items& keys_and_values, Budget& budget) {
  Dict members;
  for (size_t i = 0; i < keys_and_values.size(); i += 2) {
    const Value& key = keys_and_values[i];
    if (key.is(Value::Kind::string)) budget.spend(key.text().size());
    members.set(key, keys_and_values[i + 1]);
  }
  return members;
}

void unpack(std::string_view stars, const Value& arguments, Call& call) {
  if (stars == "*") {
    const Value listed = iterate(arguments, call.budget);
    call.positional.insert(call.positional.end(), listed.items().begin(), listed.items().end());
    return;
  }
  for (const auto& [key, value] : arguments.dict().entries()) {
    call.budget.spend(Budget::kOperation + key.text().size());
    call.keywords.emplace_back(key, value);
  }
}

}  // namespace

Value Renderer::evaluate(const Expression& expression, const Scope& scope) {
  line_ = expression.line;
  const Level level(depth_, kMaxDepth);
  Value value = evaluate_unpaid(expression, scope);
  budget_.spend(Budget::kOperation + value.own_bytes());
  return value;
}

Value Renderer::evaluate_unpaid(const Expression& expression, const Scope& scope) {
  const auto operand = [&](size_t index) { return evaluate(expression.operands[index], scope); };
  switch (expression.kind) {
    case Kind::constant:
      return expression.constant;
    case Kind::variable:
      return look_up(expression.name, scope);
    case Kind::call:
    case Kind::filter:
    case Kind::test:
      return evaluate_call(expression, scope);
    case Kind::comparison:
      return evaluate_comparison(expression, scope);
    case Kind::logical_not:
      return !operand(0).is_true();
    case Kind::logical_and:
    case Kind::logical_or: {
      Value left = operand(0);
      if (left.is_true() == (expression.kind == Kind::logical_or)) return left;
      return operand(1);
    }
    case Kind::conditional:
      return operand(operand(1).is_true() ? 0 : 2);
    default:
      return evaluate_strict(expression, scope);
  }
}

Value Renderer::look_up(const std::string& name, const Scope& scope) {
  for (const Scope* inner = &scope; inner != nullptr; inner = inner->outer) {
    budget_.spend(Budget::kCharacter);
    const auto found = inner->variables.find(name);
    if (found != inner->variables.end()) return found->second;
  }
  if (const Value* given = variables_.find(name)) return *given;
  if (const Named* function = find_function(name)) {
    return Function{.name = function->name, .builtin = function->builtin};
  }
  return Value::undefined(name);
}

/// Evaluates the kinds of expression that need the values of all their operands.
Value Renderer::evaluate_strict(const Expression& expression, const Scope& scope) {
  Items values;
  values.reserve(expression.operands.size());
  for (const Expression& operand : expression.operands) values.push_back(evaluate(operand, scope));
  line_ = expression.line;
  switch (expression.kind) {
    case Kind::list:
      return values;
    case Kind::tuple:
      return {std::move(values), Value::Kind::tuple};
    case Kind::dict:
      return dict_of(values, budget_);
    case Kind::attribute:
      return named_if_undefined(get_attribute(values[0], expression.name), expression.name);
    case Kind::item:
      return named_if_undefined(get_item(values[0], values[1], budget_), expression.name);
    case Kind::slice:
      return get_slice(values[0], values[1], values[2], values[3], budget_);
    case Kind::negative:
      return negate(values[0]);
    default:
      return calculate(expression.name, values[0], values[1], budget_);
  }
}

bool Renderer::evaluate_comparison(const Expression& expression, const Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (const Expression& relation : std::span(expression.operands).subspan(1)) {
    Value right = evaluate(relation.operands[0], scope);
    line_ = relation.line;
    if (!compare(relation.name, left, right, budget_)) return false;
    left = std::move(right);
  }
  return true;
}

Value Renderer::evaluate_callee(const Expression& callee, const Scope& scope) {
  if (callee.kind != Kind::attribute) {
    Value function = evaluate(callee, scope);
    if (callee.kind == Kind::variable && function.is(Value::Kind::undefined)) {
      throw unsupported("the function " + quote(callee.name));
    }
    return function;
  }
  const Value object = evaluate(callee.operands[0], scope);
  line_ = callee.line;
  Value method = get_attribute(object, callee.name);
  if (!method.is(Value::Kind::undefined)) return method;
  const std::string name = quote(callee.name);
  // A method of some other type: the chat gave the template a value that it did not expect.
  for (const Value& other : {Value(Text()), Value(Dict())}) {
    if (find_method(other, callee.name) != nullptr) {
      fail("{} has no method {}", object.describe(), name);
    }
  }
  throw unsupported(fmt::format("the method {} of {}", name, object.describe()));
}

Value Renderer::evaluate_call(const Expression& expression, const Scope& scope) {
  const Expression& first = expression.operands[0];
  const Value subject =
      expression.kind == Kind::call ? evaluate_callee(first, scope) : evaluate(first, scope);
  Call call{.budget = budget_, .name = expression.name, .self = subject};
  for (const Expression& argument : std::span(expression.operands).subspan(1)) {
    if (argument.kind == Kind::unpacked) {
      unpack(argument.name, evaluate(argument.operands[0], scope), call);
    } else if (argument.kind == Kind::keyword) {
      call.keywords.emplace_back(argument.constant, evaluate(argument.operands[0], scope));
    } else {
      call.positional.push_back(evaluate(argument, scope));
    }
  }
  line_ = expression.line;
  if (expression.kind == Kind::filter) return apply_filter(call);
  if (expression.kind == Kind::test) return apply_test(call);

  const Function& function = subject.function();
  call.name = function.name;
  call.self = function.self;
  if (function.macro != nullptr) return run_macro(function, call);
  Value result = call.run(function.builtin);
  if (function.name != "namespace") return result;
  budget_.spend(result.own_bytes());
  return Value(&namespaces_.emplace_back(result.dict()));
}

}  // namespace cria::chat
