#include "tokenizer/chat/jinja/subscripts.h"

#include <algorithm>

#include "tokenizer/chat/jinja/builtins.h"
#include "tokenizer/chat/jinja/strings.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

Value loop_attribute(Loop& state, std::string_view name) {
  const size_t index = state.index;
  if (name == "index0") return index;
  if (name == "index") return index + 1;
  if (name == "first") return index == 0;
  if (name == "last") return !state.has(index + 1);
  if (name == "previtem" && index > 0) return state.items[index - 1];
  if (name == "nextitem" && state.has(index + 1)) return state.items[index + 1];
  if (name == "depth") return 1;
  if (name == "depth0") return 0;
  if (name != "length" && name != "revindex" && name != "revindex0") return {};
  state.has(SIZE_MAX);
  return state.items.size() - (name == "length" ? 0 : name == "revindex" ? index : index + 1);
}

bool is_indexed(const Value& value) {
  return value.is(string) || (value.has_items() && !value.is(generator));
}

}  // namespace

Value get_attribute(const Value& object, std::string_view name) {
  if (object.is(undefined)) fail("cannot read {} of {}", quote(name), object.describe());
  if (const Named* method = find_method(object, name)) {
    return Function{.name = method->name, .builtin = method->builtin, .self = object};
  }
  if (object.is(loop)) return loop_attribute(object.loop(), name);
  const Value* found = nullptr;
  if (object.is(dict)) found = object.dict().find(name);
  if (object.is(name_space)) found = object.name_space().find(name);
  return found != nullptr ? *found : Value();
}

Value get_item(const Value& object, const Value& key, Budget& budget) {
  if (key.is(string)) budget.spend(key.text().size());
  if (object.is(dict)) {
    if (const Value* found = object.dict().find(key)) return *found;
  }
  if (key.is(string)) return get_attribute(object, key.text().view());
  if (object.is(undefined)) fail("cannot read an item of {}", object.describe());
  if (!key.is_whole() || !is_indexed(object)) return {};

  if (object.is(string)) budget.spend(object.text().size());
  const auto size = static_cast<int64_t>(length_of(object));
  const int64_t index = key.integer() + (key.integer() < 0 ? size : 0);
  if (index < 0 || index >= size) return {};
  return object.is(string) ? get_slice(object, index, index + 1, 1, budget) : object.items()[index];
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step,
                Budget& budget) {
  if (!is_indexed(object)) fail("cannot slice {}", object.describe());
  std::vector<size_t> starts;
  if (object.is(string)) starts = character_starts(object.text().view(), budget);
  const int64_t size = object.is(string) ? std::ssize(starts) - 1 : std::ssize(object.items());

  const int64_t stride = step.is(none) ? 1 : std::clamp(step.integer(), -size - 1, size + 1);
  if (stride == 0) fail("the step of a slice is zero");
  const int64_t least = stride > 0 ? 0 : -1;
  const int64_t most = least + size;
  const auto place = [&](const Value& bound, int64_t when_absent) {
    if (bound.is(none)) return when_absent;
    return std::clamp(bound.integer() + (bound.integer() < 0 ? size : 0), least, most);
  };
  const int64_t first = place(start, stride > 0 ? least : most);
  const int64_t end = place(stop, stride > 0 ? most : least);

  if (object.is(string) && stride == 1) {
    return object.text().slice(starts[first], starts[std::max(first, end)]);
  }
  Text text;
  Items items;
  for (int64_t i = first; stride > 0 ? i < end : i > end; i += stride) {
    if (object.is(string)) {
      text.append(object.text(), starts[i], starts[i + 1]);
    } else {
      items.push_back(object.items()[i]);
    }
  }
  return object.is(string) ? Value(std::move(text)) : Value(std::move(items), object.kind());
}

}  // namespace cria::chat
