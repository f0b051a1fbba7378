#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "engine/grammar/automata/rules.h"
#include "engine/grammar/frame.h"

namespace cria::grammar {

/// A text of a `CallSyntax`, with any id in place of its `kIdMark`.
Expression spell_with_ids(Rules& rules, std::string_view text);

/// All that a matcher is given of a reply. `answer` is its own constraint, and `arguments` are what
/// follows the name of each of its tools.
Expression write_reply(Rules& rules, const Reply& reply, std::optional<Expression> answer,
                       std::span<const Expression> arguments);

}  // namespace cria::grammar
