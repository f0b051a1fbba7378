#include "tokenizer/chat/jinja/renderer.h"

#include "tokenizer/chat/jinja/printing.h"
#include "tokenizer/chat/jinja/template.h"

namespace cria::chat {

Text Template::render_from(Budget& budget, const Dict& variables) const {
  return Renderer(variables, budget).render(body_);
}

Text Renderer::render(const Block& body) {
  try {
    Text out;
    run(body, *open_scope(nullptr), out);
    return out;
  } catch (const Error& error) {
    throw at_line(line_, error);
  }
}

std::shared_ptr<Scope> Renderer::open_scope(const Scope* outer) {
  budget_.spend(Budget::kOperation);
  auto scope = std::make_shared<Scope>();
  scope->outer = outer;
  return scope;
}

Renderer::Flow Renderer::run(const Block& block, Scope& scope, Text& out) {
  const Level level(depth_, kMaxDepth);
  for (const Statement& statement : block) {
    line_ = statement.line;
    budget_.spend(Budget::kOperation);
    if (const Flow flow = run(statement, scope, out); flow != Flow::onward) return flow;
  }
  return Flow::onward;
}

Renderer::Flow Renderer::run(const Statement& statement, Scope& scope, Text& out) {
  using enum Statement::Kind;
  const std::vector<Expression>& expressions = statement.expressions;
  switch (statement.kind) {
    case print:
      chat::print(evaluate(expressions[0], scope), out, budget_);
      break;
    case branch:
      for (size_t i = 0; i < statement.blocks.size(); ++i) {
        if (i == expressions.size() || evaluate(expressions[i], scope).is_true()) {
          return run(statement.blocks[i], scope, out);
        }
      }
      break;
    case loop:
      return run_loop(statement, scope, out);
    case set:
      assign(expressions[0], evaluate(expressions[1], scope), scope);
      break;
    case set_block:
    case filter:
      return run_filtered(statement, scope, out);
    case with:
      return run_with(statement, scope, out);
    case macro:
      budget_.spend(4 * Budget::kOperation);
      scope.variables[statement.name] =
          Function{.name = statement.name, .macro = &statement, .scope = scope.weak_from_this()};
      break;
    case exit_loop:
      return Flow::exit_loop;
    case next_item:
      return Flow::next_item;
  }
  return Flow::onward;
}

Renderer::Flow Renderer::run_loop(const Statement& statement, Scope& scope, Text& out) {
  const Expression& target = statement.expressions[0];
  const Value candidates = iterate(evaluate(statement.expressions[1], scope), budget_);
  budget_.spend(sizeof(Loop));
  Loop& loop = loops_.emplace_back();
  size_t tried = 0;
  // An exception ends the whole rendering, so nothing can call this after its captures are gone.
  loop.admit_next = [&] {
    while (tried < candidates.items().size()) {
      const Value& item = candidates.items()[tried++];
      const std::shared_ptr<Scope> trial = open_scope(&scope);
      assign(target, item, *trial);
      if (!evaluate(statement.expressions[2], *trial).is_true()) continue;
      loop.items.push_back(item);
      return true;
    }
    return false;
  };
  for (size_t index = 0; loop.has(index); ++index) {
    loop.index = index;
    // Each iteration has its own scope: the next does not see what it sets.
    const std::shared_ptr<Scope> round = open_scope(&scope);
    assign(target, loop.items[index], *round);
    round->variables["loop"] = Value(&loop);
    if (run(statement.blocks[0], *round, out) == Flow::exit_loop) break;
  }
  loop.admit_next = nullptr;
  return loop.items.empty() ? run(statement.blocks[1], *open_scope(&scope), out) : Flow::onward;
}

Renderer::Flow Renderer::run_filtered(const Statement& statement, Scope& scope, Text& out) {
  const std::shared_ptr<Scope> inner = open_scope(&scope);
  Text written;
  const Flow flow = run(statement.blocks[0], *inner, written);
  if (flow != Flow::onward) return flow;
  inner->variables[kBlockOutput] = std::move(written);
  const Value filtered = evaluate(statement.expressions.back(), *inner);
  if (statement.kind == Statement::Kind::filter) {
    print(filtered, out, budget_);
  } else {
    assign(statement.expressions[0], filtered, scope);
  }
  return Flow::onward;
}

Renderer::Flow Renderer::run_with(const Statement& statement, Scope& scope, Text& out) {
  const std::shared_ptr<Scope> inner = open_scope(&scope);
  for (size_t i = 0; i < statement.expressions.size(); i += 2) {
    assign(statement.expressions[i], evaluate(statement.expressions[i + 1], scope), *inner);
  }
  return run(statement.blocks[0], *inner, out);
}

Value Renderer::run_macro(const Function& function, const Call& call) {
  const std::shared_ptr<Scope> home = function.scope.lock();
  if (!home) throw unsupported("calling a macro outside the block that defines it");
  const std::vector<Expression>& declared = function.macro->expressions;
  budget_.spend(declared.size() * 2 * Budget::kOperation);
  std::vector<Parameter> parameters;
  parameters.reserve(declared.size());
  for (const Expression& parameter : declared) parameters.push_back({parameter.name});
  const std::vector<const Value*> given = call.match(parameters);

  const std::shared_ptr<Scope> scope = open_scope(home.get());
  for (size_t i = 0; i < declared.size(); ++i) {
    const Expression& parameter = declared[i];
    Value value = given[i] != nullptr ? *given[i] : Value::undefined(parameter.name);
    if (given[i] == nullptr && !parameter.operands.empty()) {
      value = evaluate(parameter.operands[0], *scope);
    }
    scope->variables[parameter.name] = std::move(value);
  }
  Text out;
  run(function.macro->blocks[0], *scope, out);
  return out;
}

void Renderer::assign(const Expression& target, const Value& value, Scope& scope) {
  budget_.spend(Budget::kOperation + target.name.size());
  line_ = target.line;
  if (target.kind == Expression::Kind::variable) {
    scope.variables[target.name] = value;
  } else if (target.kind == Expression::Kind::attribute) {
    budget_.spend(4 * Budget::kOperation);
    look_up(target.operands[0].name, scope).name_space().set(target.name, value);
  } else {
    const Value parts = iterate(value, budget_);
    if (parts.items().size() != target.operands.size()) {
      fail("cannot unpack {} values into {}", parts.items().size(), target.operands.size());
    }
    for (size_t i = 0; i < target.operands.size(); ++i) {
      assign(target.operands[i], parts.items()[i], scope);
    }
  }
}

}  // namespace cria::chat
