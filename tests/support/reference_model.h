#pragma once

#include <optional>
#include <span>
#include <vector>

#include "tests/support/tiny_model.h"

namespace cria::testing {

using Doubles = std::vector<double>;

/// softmax(scale * query . keys) . values, for one head. A `soft_cap` above 0 bounds the scores.
Doubles reference_attention(const Doubles& query, std::span<const Doubles> keys,
                            std::span<const Doubles> values, double scale, double soft_cap);

/// The logits after each token: the plain forward pass, in float64 and with no cache.
/// A 16-bit `inputs` rounds the operands of every product to it, which shows what that alone costs.
std::vector<Doubles> reference_logits(const TinyModel& model, std::span<const Token> tokens,
                                      std::optional<Dtype> inputs = std::nullopt,
                                      bool eight_bit_cache = false);

/// The final norm's output for each token, which an embedding model pools.
std::vector<Doubles> reference_hidden_states(const TinyModel& model, std::span<const Token> tokens);

Doubles log_softmax(Doubles logits);

}  // namespace cria::testing
