#include "engine/request/tools.h"

#include <algorithm>
#include <set>
#include <string>

#include "engine/base/quote.h"
#include "engine/base/utf8.h"
#include "engine/request/request_checks.h"

namespace cria {
namespace {

constexpr size_t kMaxTools = 1024;
constexpr size_t kMaxToolNameBytes = 256;

/// Templates write a name between their markers as it is.
void check_tool_name(const std::string& name, const std::string& place) {
  require_utf8(name, place, place);
  const std::string bytes_in_it = "the bytes in " + place;
  require_within({place, bytes_in_it}, static_cast<double>(name.size()), 1, kMaxToolNameBytes);
  constexpr std::string_view kPunctuation = R"("\<>[]{})";
  if (name.find_first_of(kPunctuation) != std::string::npos ||
      std::ranges::any_of(name, [](unsigned char byte) { return byte < ' '; })) {
    refuse(place, fmt::format("{} is {}, but a name can have no control character and none of {}",
                              place, quote(name), kPunctuation));
  }
}

}  // namespace

void check_tools(const Request& request) {
  require_within({"tools", "the number of tools"}, static_cast<double>(request.tools.size()), 0,
                 kMaxTools);
  if (!request.tools.empty() && request.messages.empty()) refuse("tools", "tools needs messages");
  std::set<std::string_view> names;
  for (const Tool& tool : request.tools) {
    const std::string place = fmt::format("tools[{}].name", names.size());
    check_tool_name(tool.name, place);
    if (!names.insert(tool.name).second) {
      refuse(place, fmt::format("two tools have the name {}", quote(tool.name)));
    }
  }
  for (const std::string& name : request.tool_choice.names) {
    if (names.contains(name)) continue;
    refuse("tool_choice", fmt::format("tool_choice names {}, which is not in tools", quote(name)));
  }
  if (request.tool_choice.mode == ToolChoice::Mode::required && names.empty()) {
    refuse("tool_choice", "tool_choice requires a call, but there are no tools");
  }
}

std::span<const Tool> shown_tools(const Request& request) {
  if (request.tool_choice.mode == ToolChoice::Mode::none) return {};
  return request.tools;
}

std::vector<grammar::ToolSchema> callable_tools(const Request& request) {
  const std::set<std::string_view> names(request.tool_choice.names.begin(),
                                         request.tool_choice.names.end());
  std::vector<grammar::ToolSchema> callable;
  for (const Tool& tool : shown_tools(request)) {
    if (names.empty() || names.contains(tool.name))
      callable.push_back({tool.name, std::string(parameters_of(tool))});
  }
  return callable;
}

std::string_view parameters_of(const Tool& tool) {
  // Clients write `{}` for a function with no parameters, although that schema allows any.
  if (!tool.parameters.empty() && tool.parameters != "{}") return tool.parameters;
  return R"({"type": "object", "properties": {}})";
}

}  // namespace cria
