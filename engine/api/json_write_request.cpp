#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <concepts>

#include "cria/json.h"
#include "engine/api/request_keys.h"
#include "engine/base/errors.h"
#include "engine/base/json.h"
#include "engine/base/json_writer.h"
#include "engine/base/utf8.h"

namespace cria::json {
namespace {

/// The members of an object, each as text.
using Members = std::vector<std::string>;

std::string member(std::string_view key, std::string_view json) {
  return fmt::format("{}:{}", write_json_string(key), json);
}

std::string object_of(const Members& members) {
  return fmt::format("{{{}}}", fmt::join(members, ","));
}

/// Refuses what JSON cannot hold, rather than write something else.
class ValueWriter {
 public:
  std::string operator()(const std::string& text) const {
    require_utf8(text);
    return write_json_string(text);
  }
  std::string operator()(std::integral auto number) const { return fmt::to_string(number); }
  std::string operator()(double number) const {
    if (std::isfinite(number)) return fmt::to_string(number);
    throw Error(ErrorCode::invalid_request, fmt::format("JSON has no number {}", number));
  }
  std::string operator()(const TextOrTokens& prompt) const { return std::visit(*this, prompt); }

  template <class T>
  std::string operator()(const std::optional<T>& value) const {
    return value ? (*this)(*value) : "null";
  }
  template <class T>
  std::string operator()(const std::vector<T>& items) const {
    std::string list;
    for (const T& item : items) list.append(list.empty() ? "" : ",").append((*this)(item));
    return '[' + list + ']';
  }
  std::string operator()(Embedded<const std::string> json) const {
    return json.field.empty() ? "null" : compact(json.field);
  }
  std::string operator()(Embedded<const std::optional<std::string>> json) const {
    return json.field ? compact(*json.field) : "null";
  }

  std::string operator()(EarlyStopping rule) const {
    return rule == EarlyStopping::never ? R"("never")" : (*this)(rule == EarlyStopping::at_once);
  }
  std::string operator()(TruncationSide side) const {
    return side == TruncationSide::left ? R"("left")" : R"("right")";
  }

  std::string operator()(const std::map<Token, double>& biases) const {
    Members members;
    for (const auto& [token, bias] : biases)
      members.push_back(member(fmt::to_string(token), bias == -HUGE_VAL ? "false" : (*this)(bias)));
    return object_of(members);
  }

  std::string operator()(const ToolCall& call) const {
    return object_of(
        {text("id", call.id), text("name", call.name), text("arguments", call.arguments)});
  }

  std::string operator()(const Message& message) const {
    Members members{text("role", message.role)};
    if (message.content) members.push_back(text("content", *message.content));
    if (!message.reasoning.empty()) members.push_back(text("reasoning", message.reasoning));
    if (!message.tool_calls.empty())
      members.push_back(member("tool_calls", (*this)(message.tool_calls)));
    if (!message.tool_call_id.empty())
      members.push_back(text("tool_call_id", message.tool_call_id));
    return with_extra(std::move(members), message.extra);
  }

  std::string operator()(const Tool& tool) const {
    Members members{text("name", tool.name), text("description", tool.description)};
    if (!tool.parameters.empty()) members.push_back(member("parameters", compact(tool.parameters)));
    return function(with_extra(std::move(members), tool.extra));
  }

  std::string operator()(const ToolChoice& choice) const {
    using enum ToolChoice::Mode;
    const char* mode = choice.mode == none       ? R"("none")"
                       : choice.mode == required ? R"("required")"
                                                 : R"("auto")";
    if (choice.names.empty()) return mode;
    Members tools;
    for (const std::string& name : choice.names)
      tools.push_back(function(object_of({text("name", name)})));
    return fmt::format(R"({{"type":"allowed_tools","allowed_tools":{{"mode":{},"tools":[{}]}}}})",
                       mode, fmt::join(tools, ","));
  }

 private:
  [[nodiscard]] std::string text(std::string_view key, const std::string& value) const {
    return member(key, (*this)(value));
  }

  static std::string function(std::string_view json) {
    return fmt::format(R"({{"type":"function","function":{}}})", json);
  }

  static std::string compact(std::string_view json) {
    const JsonDocument document(json, ErrorCode::invalid_request);
    return document.root().text();
  }

  static std::string with_extra(Members members, const std::string& extra) {
    const JsonDocument document(extra.empty() ? "{}" : extra, ErrorCode::invalid_request);
    for (const auto& [key, value] : document.root().members())
      members.push_back(member(key, value.text()));
    return object_of(members);
  }
};

Members members_of(const Request& request) {
  Members members;
  for_each_key(request, [&](const char* key, const auto& field) {
    try {
      members.push_back(member(key, ValueWriter()(field)));
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}: {}", key, error.what()), key);
    }
  });
  return members;
}

}  // namespace

std::string format(const Request& request) {
  return throwing_only_errors([&] {
    const Members defaults = members_of(Request());
    Members stated;
    for (size_t index = 0; std::string& one : members_of(request)) {
      // The first key is the prompt, which is needed unless there are messages.
      const bool is_needed = index == 0 && request.messages.empty();
      if (one != defaults[index++] || is_needed) stated.push_back(std::move(one));
    }
    return object_of(stated);
  });
}

}  // namespace cria::json
