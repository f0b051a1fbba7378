// An embedding model's output beside the reference's.

#include <algorithm>
#include <numeric>

#include "engine/backend/cpu/cpu_backend.h"
#include "tools/bench/random_model.h"
#include "tools/check/reference.h"

namespace cria::check {
namespace {

/// The mean of a text that comes in two steps, which part inside a page.
std::vector<float> embed_in_two_steps(Backend& backend, int dimensions) {
  const std::vector<int32_t> pages = {2, 0, 1};
  constexpr int kParting = kPageTokens + 3;
  constexpr int kLength = 2 * kPageTokens + 5;
  const auto step_over = [&](int first, int end) {
    Step step;
    step.overlaps = false;
    step.add_sequence(first, end - first, pages);
    step.tokens.resize(end - first);
    std::iota(step.tokens.begin(), step.tokens.end(), first);
    for (int position = first; position < end;) {
      const int page = position / kPageTokens;
      const int stop = std::min(end, (page + 1) * kPageTokens);
      step.pieces.push_back({.first_token = position - first,
                             .token_count = stop - position,
                             .page = pages[page],
                             .continues = position % kPageTokens != 0});
      position = stop;
    }
    return step;
  };
  run_step(backend, step_over(0, kParting));
  Step last = step_over(kParting, kLength);
  last.add_row({.length = kLength});
  last.texts = {
      {.page_count = 3, .token_count = kLength, .dimensions = dimensions, .normalize = true}};
  std::vector<float> embedding = run_step(backend, last).embeddings;
  embedding.resize(dimensions);
  return embedding;
}

}  // namespace

Finding check_pooling(const Context& context) {
  constexpr double kLimit = 1.5e-3;  // f16 has 11 bits, and a mean evens out their rounding
  const bench::ModelShape shape = small_shape();
  Checkpoint checkpoint = bench::lively_checkpoint(shape);
  checkpoint.model.head.pools = true;
  checkpoint.model.head.weight = {};
  BackendOptions settings = {
      .dtype = Dtype::f16, .kv_tokens = 4 * kPageTokens, .token_limit = shape.vocab_size};
  const std::vector<float> embedding =
      embed_in_two_steps(*context.open(checkpoint, settings), shape.hidden_size);

  const Reference reference(context);
  settings.threads = reference.threads();
  settings.exact_activations = true;
  const double error = relative_error(
      embedding, embed_in_two_steps(*open_cpu_backend(checkpoint, settings), shape.hidden_size));
  require(error <= kLimit, "an embedding differs from {} by {:.1e}; the limit is {:.1e}",
          reference.name(), error, kLimit);
  return {fmt::format("an embedding is within {:.1e} of {}; the limit is {:.1e}", error,
                      reference.name(), kLimit),
          {{"error", error}, {"limit", kLimit}}};
}

}  // namespace cria::check
