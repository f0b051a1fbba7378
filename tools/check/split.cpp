// A model that several GPUs share must give the CPU's logits, whichever way their terms are summed.

#include <algorithm>
#include <numeric>

#include "tools/bench/random_model.h"
#include "tools/check/reference.h"

namespace cria::check {

Finding check_split(const Context& context) {
  constexpr int kPromptTokens = 70;
  constexpr double kLimit = 7.5e-3;  // as for a Llama's logits in f16 on one GPU
  bench::ModelShape shape = small_shape();
  shape.layers = 2;
  shape.attention.heads = device_count(context.options.engine.device);
  const Checkpoint checkpoint = bench::lively_checkpoint(shape);

  std::vector<int32_t> tokens(kPromptTokens + 1);
  std::iota(tokens.begin(), tokens.end(), 0);
  const std::vector<int32_t> pages = {0, 1, 2, 3, 4};
  std::vector<Step> steps(2);
  add_piece(steps[0], tokens, pages, 0, kPromptTokens, 2);
  add_piece(steps[1], tokens, pages, kPromptTokens, kPromptTokens + 1, 1);

  BackendOptions settings{.dtype = Dtype::f16, .kv_tokens = 5 * kPageTokens, .reproducible = true};
  compare_logits(context, checkpoint, settings, steps, kLimit);
  settings.reproducible = false;
  return compare_logits(context, checkpoint, settings, steps, kLimit);
}

}  // namespace cria::check
