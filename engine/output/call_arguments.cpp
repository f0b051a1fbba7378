#include "engine/output/call_arguments.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

#include "engine/base/json_writer.h"
#include "tokenizer/chat/tags.h"

namespace cria {
namespace {

std::string_view in_json_spelling(std::string_view value) {
  value = chat::Padded(value).core;
  for (const auto& [json, python] : chat::kPythonConstants) {
    if (value == python) return json;
  }
  return value;
}

/// Turns an object with bare keys and raw strings into JSON.
class QuotedObject {
 public:
  QuotedObject(std::string_view text, std::string_view quote) : rest_(text), quote_(quote) {}

  std::string json() && {
    while (!rest_.empty()) {
      if (rest_.starts_with(quote_)) {
        rest_.remove_prefix(quote_.size());
        json_ += write_json_string(take(rest_.find(quote_)));
        take(quote_.size());
      } else if (kPunctuation.find(rest_.front()) != std::string_view::npos) {
        read_punctuation();
      } else {
        const size_t size = std::min(rest_.find_first_of(kPunctuation), rest_.size());
        json_ += in_json_spelling(
            take(std::min(size, rest_.substr(0, size + quote_.size()).find(quote_))));
      }
    }
    return std::move(json_);
  }

 private:
  static constexpr std::string_view kPunctuation = "{}[],";

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void read_punctuation() {
    const char sign = take(1).front();
    json_ += sign;
    if (sign == '{' || sign == '[') open_ += sign;
    if (open_.empty()) return;
    if (sign == '}' || sign == ']') return open_.pop_back();
    if (open_.back() != '{' || chat::Padded(rest_.substr(0, 2)).core.starts_with('}')) return;
    // A key such as "dc:title" may have punctuation, so it ends at the colon before a value.
    size_t colon = rest_.find(':');
    while (colon != std::string_view::npos && !starts_value(rest_.substr(colon + 1)))
      colon = rest_.find(':', colon + 1);
    json_ += write_json_string(chat::Padded(take(colon)).core);
    json_ += take(1);
  }

  [[nodiscard]] bool starts_value(std::string_view text) const {
    if (text.starts_with(' ')) text.remove_prefix(1);
    if (text.starts_with(quote_) || text.substr(0, 1).find_first_of("{[") == 0) return true;
    const size_t end = text.find_first_of(":,} ");
    if (end == 0 || end == std::string_view::npos || text[end] == ':') return false;
    const std::string_view word = in_json_spelling(text.substr(0, end));
    return word == "null" || word == "true" || word == "false" ||
           word.find_first_not_of("0123456789+-.eE") == std::string_view::npos;
  }

  std::string_view rest_;
  std::string_view quote_;
  std::string json_;
  std::string open_;  // the brackets around the place
};

/// Nothing if it can only be a string.
std::optional<std::string> other_reading(const WrittenCall& call,
                                         const WrittenCall::Parameter& parameter,
                                         const grammar::Grammar& tools) {
  const std::string_view json = in_json_spelling(parameter.value);
  if (parameter.is_string == true || json.substr(0, 1).find_first_of("{[-0123456789tfn") != 0)
    return std::nullopt;
  try {
    const JsonDocument value(json, ErrorCode::invalid_request);
    const bool is_allowed = parameter.is_string.has_value() ||
                            (grammar::types_of_parameter(tools, call.name, parameter.key) &
                             grammar::type_of(value.root())) != 0;
    return is_allowed ? std::optional(std::string(json)) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

/// Where the syntax does not tell, `42` is a number if the schema allows that, and else a string.
std::optional<std::string> valid_parameters(const WrittenCall& call,
                                            const grammar::Grammar& tools) {
  constexpr size_t kMostDoubts = 4;  // each doubles the readings
  std::vector<std::optional<std::string>> others;
  std::vector<size_t> doubtful;
  for (const WrittenCall::Parameter& parameter : call.parameters) {
    const bool may_be_string =
        others.emplace_back(other_reading(call, parameter, tools)) && !parameter.is_string &&
        (grammar::types_of_parameter(tools, call.name, parameter.key) & grammar::kString) != 0;
    if (may_be_string && doubtful.size() < kMostDoubts) doubtful.push_back(others.size() - 1);
  }
  for (unsigned as_strings = 0; as_strings < 1U << doubtful.size(); ++as_strings) {
    std::string members;
    for (size_t index = 0; const WrittenCall::Parameter& parameter : call.parameters) {
      const size_t doubt = std::ranges::find(doubtful, index) - doubtful.begin();
      const std::optional<std::string>& other = others[index++];
      const bool is_string = !other || (as_strings >> doubt & 1) != 0;
      members +=
          fmt::format("{}{}: {}", members.empty() ? "" : ", ", write_json_string(parameter.key),
                      is_string ? write_json_string(parameter.value) : *other);
    }
    std::string json = '{' + members + '}';
    if (grammar::passes_tool(tools, call.name, json)) return json;
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> valid_arguments(const WrittenCall& call, const chat::CallSyntax& syntax,
                                           const grammar::Grammar& tools) {
  if (syntax.parameters) return valid_parameters(call, tools);
  std::string json =
      syntax.quote.empty() ? call.object : QuotedObject(call.object, syntax.quote).json();
  if (!grammar::passes_tool(tools, call.name, json)) return std::nullopt;
  return json;
}

}  // namespace cria
