#include "tools/server/thinking.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

namespace cria::server {

Thinking Thinking::of_effort(const std::optional<JsonView>& effort) {
  constexpr auto kEfforts =
      std::to_array<std::string_view>({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (!effort) return {};
  const auto word = effort->as<std::string_view>();
  if (std::ranges::count(kEfforts, word) == 0) {
    effort->reject(fmt::format("must be one of {}", fmt::join(kEfforts, ", ")));
  }
  return word == "none" ? Thinking{false} : Thinking{true, std::string(word)};
}

void translate_thinking(Fields& fields, const Thinking& thinking,
                        std::initializer_list<const char*> variables) {
  // vLLM's name for the limit, and llama.cpp's two.
  for (const char* key :
       {"thinking_token_budget", "reasoning_budget_tokens", "thinking_budget_tokens"}) {
    if (fields.holds(key, -1)) fields.take(key);
    fields.rename(key, "max_reasoning_tokens");
  }
  Fields given = fields.take_object("chat_template_kwargs");
  if (thinking.is_on == false) {
    if (given.holds("enable_thinking", true)) {
      given.fail("enable_thinking", "is true, but another key turns thinking off");
    }
    // Some templates have no switch.
    if (!fields.has("max_reasoning_tokens")) fields.set("max_reasoning_tokens", 0);
  }
  const auto offer = [&](const char* key, Json value) {
    if (!given.has(key)) given.set(key, std::move(value));
  };
  if (thinking.is_on) offer("enable_thinking", *thinking.is_on);
  if (!thinking.effort.empty()) offer("reasoning_effort", thinking.effort);
  for (const char* key : variables) {
    if (const std::optional<JsonView> value = fields.take(key)) offer(key, *value);
  }
  fields.set("chat_template_kwargs", given.json());
}

}  // namespace cria::server
