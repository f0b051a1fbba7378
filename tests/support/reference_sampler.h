#pragma once

// The decoding rules in float64, written for clarity alone.

#include <span>
#include <vector>

#include "cria/request.h"
#include "tests/support/reference_model.h"

namespace cria::testing {

/// Bias, the penalties and the n-gram ban. Unset options are off.
Doubles reference_adjust(Doubles logits, const SamplingOptions& options,
                         std::span<const Token> prompt, std::span<const Token> output);

/// The tokens that top-k, top-p and min-p keep, best first. Unset options are off.
std::vector<Token> reference_kept(const Doubles& logits, const SamplingOptions& options);

/// The chance that each token is drawn.
Doubles reference_distribution(const Doubles& logits, const SamplingOptions& options);

}  // namespace cria::testing
