#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cria/request.h"

namespace cria {

class JsonView;

/// The most entries in one request's logit_bias.
inline constexpr int kMaxBiases = 16384;

/// The defaults that a checkpoint states for its requests.
struct GenerationConfig {
  std::vector<Token> eos_tokens;  ///< Sorted and distinct.
  /// Only what the checkpoint states. Its suppressed tokens have a bias of minus infinity.
  SamplingOptions sampling;
  std::vector<std::string> stop_strings;
  /// Whether scores are normalised again after the penalties, which only beams can tell.
  bool renormalizes = false;

  // As in transformers, a length counts the prompt too, and yields to a number of new tokens.
  std::optional<int> min_new_tokens, max_new_tokens, min_length, max_length;

  void add_eos(Token token);
  [[nodiscard]] int min_tokens_after(int prompt_tokens) const;
  /// Unset if there is no limit, or if the prompt is already beyond it.
  [[nodiscard]] std::optional<int> max_tokens_after(int prompt_tokens) const;
};

/// `json` has the keys of generation_config.json, and `model` those of config.json, which gives the
/// EOS if the other does not. Refuses whatever would change the output and is not built.
GenerationConfig read_generation_config(const JsonView& json, const JsonView& model,
                                        int vocab_size);

}  // namespace cria
