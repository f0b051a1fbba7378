#pragma once

// The ways to write a character in a JSON string: as itself, and as any escape that JSON writers
// use for it. No writer escapes an ASCII letter or digit, so those are left out. A character has
// the same spellings wherever it stands, so that one pattern can be subtracted from another.

#include <string_view>

#include "engine/grammar/automata/rules.h"

namespace cria::grammar {

/// Any one of `characters`.
Expression spell_character(Rules& rules, const Characters& characters);

/// `text`, which is UTF-8, without quotes around it.
Expression spell_text(Rules& rules, std::string_view text);

}  // namespace cria::grammar
