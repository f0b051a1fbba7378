#pragma once

#include <string_view>

#include "engine/grammar/automata/rules.h"

namespace cria::grammar {

/// Reads llama.cpp's notation, and returns the rule `root`.
Expression read_gbnf(Rules& rules, std::string_view text);

}  // namespace cria::grammar
