#include "tokenizer/chat/jinja/read_json.h"

#include <utility>

#include "engine/base/json.h"

namespace cria::chat {
namespace {

constexpr size_t kCostOfJsonValue = 4 * Budget::kOperation;

Value from_json_string(std::string_view text, Budget& budget) {
  budget.spend(kCostOfJsonValue + text.size());
  return Text(text, Author::caller);
}

Value from_json_number(JsonView json) {
  const auto nearest = json.as<double>();
  if (json.is(JsonView::Kind::real)) {
    const std::string_view digits = json.long_number();
    return digits.empty() ? nearest : Value::long_number(nearest, std::string(digits));
  }
  const bool is_too_large = nearest > 0 && !std::in_range<int64_t>(json.as<uint64_t>());
  return is_too_large ? Value::long_number(nearest, json.text()) : json.as<int64_t>();
}

Value from_json(JsonView json, Budget& budget) {
  if (json.is(JsonView::Kind::string)) return from_json_string(json.as<std::string_view>(), budget);
  budget.spend(kCostOfJsonValue);
  if (json.is(JsonView::Kind::array)) {
    Items items;
    for (const JsonView& item : json.items()) items.push_back(from_json(item, budget));
    return items;
  }
  if (json.is(JsonView::Kind::object)) {
    Dict members;
    for (const auto& [key, member] : json.members()) {
      members.set(from_json_string(key, budget), from_json(member, budget));
    }
    return members;
  }
  if (json.is_number()) return from_json_number(json);
  return json.is(JsonView::Kind::null) ? Value::none() : json.as<bool>();
}

}  // namespace

Value read_json(std::string_view text, Budget& budget) {
  const JsonDocument document(text, ErrorCode::invalid_request, {},
                              JsonDocument::RepeatedKeys::keep_last);
  return from_json(document.root(), budget);
}

}  // namespace cria::chat
