#pragma once

// What cria needs of XGrammar that its public interface lacks. The file beside this one says why.

#include <xgrammar/matcher.h>

#include <cstddef>
#include <functional>

#include "engine/grammar/automata/automata.h"

namespace cria::grammar {

struct Masks {
  xgrammar::CompiledGrammar compiled;
  size_t bytes;  ///< The memory that they hold.
};

/// Finds the tokens that each state allows. After each state it calls `check` with the bytes of the
/// masks so far, which may throw to give up.
Masks compile_masks(const Automata& automata, const xgrammar::TokenizerInfo& vocabulary,
                    const std::function<void(size_t)>& check);

/// Calls `work`, which is one call of `matcher`, and `check` now and then meanwhile. If that
/// throws, the matcher is left as it was before.
void run_interruptibly(xgrammar::GrammarMatcher& matcher, const std::function<void()>& work,
                       const std::function<void()>& check);

}  // namespace cria::grammar
