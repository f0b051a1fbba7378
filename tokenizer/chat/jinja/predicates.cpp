// Jinja's tests, as in `x is defined`.

#include "tokenizer/chat/jinja/builtins.h"
#include "tokenizer/chat/jinja/operators.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

template <Value::Kind... Kinds>
Value is_one_of(const Call& call) {
  return (call.alone().is(Kinds) || ...);
}

template <bool Truth>
Value is_constant(const Call& call) {
  return call.alone().is(boolean) && call.self.is_true() == Truth;
}

Value is_defined(const Call& call) { return !call.alone().is(undefined); }

Value is_integer(const Call& call) {
  return call.alone().is(integer) || call.self.is_long_integer();
}
Value is_float(const Call& call) { return call.alone().is(real) && !call.self.is_long_integer(); }

bool leaves(const Value& number, const Value& divisor, int rest, Budget& budget) {
  if (!number.is_number()) fail("expected a number, got {}", number.describe());
  return compare("==", calculate("%", number, divisor, budget), rest, budget);
}

template <int Rest>
Value has_parity(const Call& call) {
  return leaves(call.alone(), 2, Rest, call.budget);
}

Value is_divisible(const Call& call) {
  return leaves(call.self, call.bind({{"num"}})[0], 0, call.budget);
}
Value is_same(const Call& call) { return call.self.is_same_object(call.bind({{"other"}})[0]); }

constexpr Named kTests[] = {
    {"boolean", is_one_of<boolean>},
    {"callable", is_one_of<undefined, loop, function>},
    {"defined", is_defined},
    {"divisibleby", is_divisible},
    {"even", has_parity<0>},
    {"false", is_constant<false>},
    {"float", is_float},
    {"integer", is_integer},
    {"iterable", is_one_of<undefined, string, list, tuple, view, generator, dict, loop>},
    {"mapping", is_one_of<dict>},
    {"none", is_one_of<none>},
    {"number", is_one_of<boolean, integer, real>},
    {"odd", has_parity<1>},
    {"sameas", is_same},
    {"sequence", is_one_of<undefined, string, list, tuple, dict>},
    {"string", is_one_of<string>},
    {"true", is_constant<true>},
    {"undefined", is_one_of<undefined>},
};

// Each operator is a test too, under its own name and these.
constexpr std::pair<std::string_view, std::string_view> kComparisons[] = {
    {"==", "eq"}, {"==", "equalto"}, {"!=", "ne"},         {"<", "lt"},  {"<", "lessthan"},
    {"<=", "le"}, {">", "gt"},       {">", "greaterthan"}, {">=", "ge"}, {"in", "in"}};

}  // namespace

bool apply_test(const Call& call) {
  call.budget.spend(2 * Budget::kOperation);
  if (const Named* test = find_in(kTests, call.name)) return test->builtin(call).is_true();
  for (const auto& [symbol, name] : kComparisons) {
    if (call.name != symbol && call.name != name) continue;
    return compare(symbol, call.self, call.bind({{"other"}})[0], call.budget);
  }
  throw unsupported("the test " + quote(call.name));
}

}  // namespace cria::chat
