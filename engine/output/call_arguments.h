#pragma once

#include <optional>
#include <string>

#include "engine/grammar/grammar.h"
#include "engine/output/call_reader.h"

namespace cria {

/// The call's arguments as a JSON object, if `tools` has its tool and they pass that one's schema.
std::optional<std::string> valid_arguments(const WrittenCall& call, const chat::CallSyntax& syntax,
                                           const grammar::Grammar& tools);

}  // namespace cria
