#include "tokenizer/chat/jinja/call.h"

namespace cria::chat {

Value Call::run(Builtin builtin) const {
  const auto pay = [&](const Value& value) {
    budget.spend(Budget::kOperation + (value.is(Value::Kind::string) ? value.text().size() : 0));
  };
  pay(self);
  for (const Value& value : positional) pay(value);
  for (const auto& [key, value] : keywords) {
    pay(key);
    pay(value);
  }
  return builtin(*this);
}

std::vector<const Value*> Call::match(std::span<const Parameter> parameters) const {
  if (positional.size() > parameters.size()) {
    fail("{} takes at most {} arguments, got {}", name, parameters.size(), positional.size());
  }
  budget.spend(parameters.size() * (keywords.size() + 1) * Budget::kCharacter);
  std::vector<const Value*> values(parameters.size());
  for (size_t i = 0; i < positional.size(); ++i) values[i] = &positional[i];
  for (const auto& [key, value] : keywords) {
    const std::string_view keyword = key.text().view();
    size_t place = 0;
    while (place < parameters.size() && parameters[place].name != keyword) ++place;
    if (place == parameters.size()) {
      throw unsupported(fmt::format("the argument {} of {}", quote(keyword), name));
    }
    if (values[place] != nullptr) fail("{} got \"{}\" twice", name, keyword);
    values[place] = &value;
  }
  return values;
}

void Call::fill(std::span<const Parameter> parameters, std::span<Value> values) const {
  const std::vector<const Value*> given = match(parameters);
  for (size_t i = 0; i < given.size(); ++i) {
    const Parameter& parameter = parameters[i];
    if (given[i] == nullptr && !parameter.fallback) fail("{} needs \"{}\"", name, parameter.name);
    values[i] = given[i] != nullptr ? *given[i] : *parameter.fallback;
  }
}

const Value& Call::alone() const {
  fill({}, {});
  return self;
}

}  // namespace cria::chat
