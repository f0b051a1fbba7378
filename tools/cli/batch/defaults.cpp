#include "tools/cli/batch/defaults.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "cria/json.h"
#include "engine/base/json_writer.h"

namespace cria::cli {
namespace {

/// Keys that settle the same thing, in cria's requests or in OpenAI's bodies.
const std::vector<std::vector<std::string_view>> kRivalKeys = {
    {"max_tokens", "max_completion_tokens", "max_output_tokens", "n_predict"},
    {"json_schema", "regex", "grammar", "response_format", "structured_outputs", "guided_json",
     "guided_regex", "guided_grammar", "guided_choice"},
    {"repetition_penalty", "repeat_penalty"},
    {"penalty_window", "repeat_last_n"},
    {"max_reasoning_tokens", "thinking_token_budget", "reasoning_budget_tokens",
     "thinking_budget_tokens"},
    {"truncate_messages", "truncation"},
    {"tools", "functions"},
    {"tool_choice", "function_call"},
    {"n", "n_cmpl"}};

constexpr std::array<std::string_view, 7> kChatKeys = {
    "chat_template_kwargs", "continue_final_message",
    "max_reasoning_tokens", "parallel_tool_calls",
    "tool_choice",          "tools",
    "truncate_messages"};

bool settles(const JsonView& request, std::string_view key) {
  const auto is_given = [&](std::string_view name) { return request.find(name).has_value(); };
  const auto rivals = std::ranges::find_if(
      kRivalKeys, [&](const auto& keys) { return std::ranges::count(keys, key) > 0; });
  if (rivals == kRivalKeys.end()) return is_given(key);
  // /v1/responses has its constraint one level down.
  const std::optional<JsonView> text = request.find("text");
  const bool has_format = text && text->is(JsonView::Kind::object) && text->find("format");
  return std::ranges::any_of(*rivals, is_given) || (has_format && rivals->front() == "json_schema");
}

}  // namespace

BatchDefaults::BatchDefaults(const Request& flags) {
  const JsonDocument document(json::format(flags), ErrorCode::invalid_request);
  for (const auto& [key, value] : document.root().members()) {
    if (key != "prompt") members_.emplace_back(key, value.text());
  }
}

std::string BatchDefaults::fill(const JsonView& request) const {
  std::vector<std::string> members;
  const auto add = [&](std::string_view key, const std::string& value) {
    members.push_back(write_json_string(key) + ':' + value);
  };
  for (const auto& [key, value] : request.members()) {
    const bool has_default =
        std::ranges::count(members_, key, &decltype(members_)::value_type::first) > 0;
    if (!value.is(JsonView::Kind::null) || !has_default) add(key, value.text());
  }
  const bool is_chat = !request.find("prompt");
  for (const auto& [key, value] : members_) {
    const bool applies = is_chat || std::ranges::count(kChatKeys, key) == 0;
    if (applies && !settles(request, key)) add(key, value);
  }
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

}  // namespace cria::cli
