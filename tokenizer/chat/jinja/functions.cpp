// The functions that every template can call: Jinja's, and the two that transformers adds.

#include <algorithm>
#include <clocale>
#include <ctime>
#include <new>
#include <type_traits>

#include "tokenizer/chat/jinja/builtins.h"
#include "tokenizer/chat/jinja/printing.h"
#include "tokenizer/unicode.h"

namespace cria::chat {
namespace {

Value range(const Call& call) {
  auto [start, stop, step] = call.bind({{"start"}, {"stop", Value()}, {"step", 1}});
  if (call.positional.size() == 1) stop = std::exchange(start, 0);
  const int64_t stride = step.integer();
  if (stride == 0) fail("the step of a range is zero");
  Items numbers;
  for (int64_t i = start.integer(); stride > 0 ? i < stop.integer() : i > stop.integer();) {
    call.budget.spend(Budget::kCharacter);
    require_room(numbers.size() + 1);
    numbers.emplace_back(i);
    if (__builtin_add_overflow(i, stride, &i)) break;
  }
  return {std::move(numbers), Value::Kind::view};
}

Value make_dict(const Call& call) {
  if (call.positional.size() > 1) fail("{} takes one dict or list of pairs", call.name);
  Dict members;
  for (const Value& source : call.positional) {
    for (const Value& pair : source.has_items() ? source.items() : pairs_of(source.dict())) {
      if (pair.items().size() != 2) fail("{} takes one dict or list of pairs", call.name);
      const Value& key = pair.items()[0];
      call.budget.spend(Budget::kOperation + (key.is(Value::Kind::string) ? key.text().size() : 0));
      members.set(key, pair.items()[1]);
    }
  }
  for (const auto& [name, value] : call.keywords) members.set(name, value);
  return members;
}

Value raise_exception(const Call& call) {
  constexpr size_t kLongest = 500;
  std::string message(to_text(call.bind({{"message"}})[0], call.budget).view());
  if (message.size() > kLongest) {
    size_t size = kLongest;
    while (is_continuation(message[size])) --size;
    message.replace(size, std::string::npos, "...");
  }
  std::ranges::replace_if(message, [](unsigned char byte) { return byte < ' '; }, ' ');
  fail("{}", message);
}

Value strftime_now(const Call& call) {
  const auto [pattern] = call.bind({{"format"}});
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  // Months in English, whichever locale the program has chosen.
  const std::unique_ptr<std::remove_pointer_t<locale_t>, void (*)(locale_t)> english(
      newlocale(LC_ALL_MASK, "C", nullptr), freelocale);
  if (!english) throw std::bad_alloc();
  std::array<char, 1024> buffer{};
  call.budget.spend(buffer.size());
  const size_t size = strftime_l(buffer.data(), buffer.size(),
                                 std::string(pattern.text().view()).c_str(), &local, english.get());
  if (size == 0 && pattern.is_true()) fail("strftime_now's format is too long");
  const bool from_caller = !pattern.text().callers_ranges().empty();
  return Text({buffer.data(), size}, from_caller ? Author::caller : Author::checkpoint);
}

// The evaluator turns the dict from `namespace` into one that it owns.
constexpr Named kFunctions[] = {{"dict", make_dict},
                                {"namespace", make_dict},
                                {"raise_exception", raise_exception},
                                {"range", range},
                                {"strftime_now", strftime_now}};

}  // namespace

const Named* find_function(std::string_view name) { return find_in(kFunctions, name); }

}  // namespace cria::chat
