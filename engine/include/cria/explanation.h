#pragma once

#include <optional>
#include <vector>

#include "cria/export.h"
#include "cria/request.h"

namespace cria {

/// What can remove a token, in the order applied. `ban` is a bias of minus infinity, the n-gram
/// ban, `min_tokens`, a constraint, or an id that the tokenizer lacks; `greedy` removes all but the
/// leader.
enum class Filter { ban, greedy, top_k, top_p, min_p };

/// As JSON spells it.
CRIA_API const char* to_string(Filter filter);

/// What a request's options do to the distribution of its first token.
struct Explanation {
  struct Candidate {
    Token token = 0;
    double model_probability = 0;  ///< Before any option.
    double probability = 0;        ///< As the filters see it: after bias, penalties, temperature.
    double draw_probability = 0;   ///< The chance of being chosen.
    std::optional<Filter> cut_by{};
  };
  struct Stage {
    Filter filter = Filter::ban;
    double setting = 0;  ///< k or p, as given or by default.
    int tokens_cut = 0;
    double mass_cut = 0;  ///< The sum of their `probability`; for a ban, `model_probability`.
  };

  std::vector<Candidate>
      candidates{};             ///< The likeliest before or after the options, in rank order.
  std::vector<Stage> stages{};  ///< The filters that are on.
  double temperature = 0;
  int tokens_kept = 0;
  Token chosen = 0;
};

}  // namespace cria
