#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "cria/request.h"
#include "engine/grammar/frame.h"

namespace cria {

/// Throws `Error`, naming the key, unless `tools` and `tool_choice` are sound and agree.
void check_tools(const Request& request);

/// Those that the prompt describes.
std::span<const Tool> shown_tools(const Request& request);

/// Those that `tool_choice` leaves.
std::vector<grammar::ToolSchema> callable_tools(const Request& request);

/// The tool's JSON Schema, which is never empty.
std::string_view parameters_of(const Tool& tool);

}  // namespace cria
