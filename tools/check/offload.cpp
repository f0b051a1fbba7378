// Weights that stay in the host's memory must give the very bits that they give on the card.

#include <numeric>

#include "engine/base/readable.h"
#include "tools/bench/random_model.h"
#include "tools/bench/random_quantised.h"
#include "tools/check/reference.h"

namespace cria::check {

Finding check_offload(const Context& context) {
  constexpr int kPromptTokens = 70;  // so many that each matrix is brought over first
  constexpr int kPages = 5;
  bench::ModelShape shape = small_shape();
  shape.architecture = "mixtral";
  shape.hidden_size = 96;
  shape.intermediate_size = 160;
  shape.layers = 3;
  shape.routing = {.experts = 4, .chosen = 2};
  Checkpoint checkpoint = bench::lively_checkpoint(shape);
  bench::quantise_at_random(checkpoint.model, {{"Q4_0"}, {"Q8_0"}, {"Q8_0"}, {}});

  std::vector<int32_t> tokens(kPages * kPageTokens);
  std::iota(tokens.begin(), tokens.end(), 0);
  std::vector<Step> steps(2);
  add_piece(steps[0], tokens, {0, 1, 2, 3, 4}, 0, kPromptTokens, 2);
  add_piece(steps[1], tokens, {0, 1, 2, 3, 4}, kPromptTokens, kPromptTokens + 1, 1);

  BackendOptions settings{.dtype = Dtype::f16, .kv_tokens = kPages * kPageTokens};
  std::unique_ptr<Backend> backend = context.open(checkpoint, settings);
  const LogitRows expected = logits_of(*backend, steps);
  const Capacity whole = backend->info().capacity;
  backend.reset();

  settings.offload = true;
  settings.memory_budget = whole.working_bytes + whole.cache_bytes() + whole.weight_bytes / 2;
  backend = context.open(checkpoint, settings);
  const size_t bytes = backend->info().offloaded_bytes;
  require(bytes >= whole.weight_bytes / 2, "only {} was offloaded", readable_bytes(bytes));
  require(logits_of(*backend, steps) == expected, "the logits differ with weights offloaded");
  return {
      fmt::format("the bits are the same with {} of weights on the host", readable_bytes(bytes)),
      {{"bytes", bytes}}};
}

}  // namespace cria::check
