// Any bytes, as a template, either render or give an Error.

#include <cstdint>

#include "tests/fuzz/fuzz.h"
#include "tokenizer/chat/jinja/read_json.h"
#include "tokenizer/chat/jinja/template.h"
#include "tokenizer/unicode.h"

namespace {

using namespace cria::chat;
using cria::testing::check;

// The names that the seeds in tests/data/chat use.
constexpr std::string_view kVariables = R"({
  "messages": [
    {"role": "system", "content": " Be brief.\n"}, {"role": "user", "content": "<s>é 🙂"},
    {"role": "assistant", "content": "<think>a</think> b",
     "tool_calls": [{"id": "123456789", "function": {"name": "f", "arguments": {"x": [1.5, null]}}}]},
    {"role": "tool", "content": "1"}],
  "tools": [{"function": {"name": "f", "parameters": {"properties": {"x": {"type": "string"}}}}}],
  "bos_token": "<s>", "eos_token": "</s>", "add_generation_prompt": true,
  "s": "héllo", "n": [3, 1, 2], "d": {"b": 1, "a": "x"}, "huge": 1e308,
  "people": [{"name": "Zoë", "age": 30, "pet": {"kind": "cat"}}, {"name": "Al", "age": 41}]})";

/// What the tokenizer relies on.
void check_output(const Text& text) {
  cria::require_utf8(text.view());
  size_t least = 0;
  for (const Range& range : text.callers_ranges()) {
    check(least <= range.begin && range.begin < range.end && range.end <= text.size(),
          "the ranges are in order");
    cria::require_utf8(text.view().substr(range.begin, range.end - range.begin));
    least = range.end;
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const Value variables = [] {
    Budget budget;
    return read_json(kVariables, budget);
  }();
  try {
    // A small budget, so that endless templates do not take all of the run.
    check_output(Template({reinterpret_cast<const char*>(data), size})
                     .render(variables.dict(), Budget(size_t{1} << 19)));
  } catch (const cria::Error& error) {
    const std::string_view message = error.what();
    cria::require_utf8(message);
    check(message.find('\n') == std::string_view::npos, "an error is one line");
  }
  return 0;
}
