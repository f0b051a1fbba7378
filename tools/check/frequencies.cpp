// How often the sampler draws each token, beside a float64 softmax of the device's own logits.

#include <algorithm>
#include <cmath>

#include "tools/bench/pairing.h"
#include "tools/bench/random_model.h"
#include "tools/check/nucleus.h"
#include "tools/check/reference.h"

namespace cria::check {
namespace {

constexpr int kDrawsInStep = 64;
constexpr int kLeastDraws = 256;
constexpr int kMostDraws = 1 << 18;
/// The chance that a sound sampler fails.
constexpr double kFalseAlarms = 1e-7;

/// Many rows follow one token, so they have the same logits and differ only in their choice.
Step drawing_step(SampleRow row) {
  Step step;
  add_piece(step, {7}, {0}, 0, 1, 0);
  row.slot = kNone;
  row.length = 1;
  for (row.choice = 0; row.choice < kDrawsInStep; ++row.choice) step.add_row(row);
  return step;
}

Finding check_frequencies(const Context& context, const SampleRow& row) {
  const bench::ModelShape shape = small_shape();
  const std::unique_ptr<Backend> backend =
      context.open(bench::lively_checkpoint(shape), {.kv_tokens = kDrawsInStep});
  Step step = drawing_step(row);
  std::vector<int> counts(shape.vocab_size);
  int draws = 0;
  const bench::Budget time(std::min(context.options.seconds / 10, 2.0));
  for (; draws < kLeastDraws || (draws < kMostDraws && !time.spent()); draws += kDrawsInStep) {
    for (SampleRow& one : step.rows) one.seed = draws;
    for (const Sampled& sampled : run_step(*backend, step).sampled) {
      require(sampled.token >= 0 && sampled.token < shape.vocab_size, "a draw gave the token {}",
              sampled.token);
      ++counts[sampled.token];
    }
  }

  std::vector<RankKey> ranked = rank_tokens(backend->inspect(0).logits);
  for (size_t rank = count_kept(ranked, row, kTopPSlack); rank < ranked.size(); ++rank) {
    const int token = token_of(ranked[rank]);
    require(counts[token] == 0, "token {} was drawn from outside the nucleus", token);
  }
  ranked.resize(count_kept(ranked, row, 0));

  // The largest gap between the two cumulative distributions, likeliest token first, is bounded by
  // the Dvoretzky-Kiefer-Wolfowitz inequality, however few the draws.
  const std::vector<double> odds = odds_of(ranked, row.draw_scale);
  double gap = 0;
  double worst = 0;
  for (size_t rank = 0; rank < ranked.size(); ++rank) {
    gap += static_cast<double>(counts[token_of(ranked[rank])]) / draws - odds[rank];
    worst = std::max(worst, std::abs(gap));
  }
  const double limit = std::sqrt(std::log(2 / kFalseAlarms) / (2 * draws));
  const std::string detail =
      fmt::format("{} draws from {} tokens stray {:.2f}% from their odds; chance allows {:.2f}%",
                  draws, ranked.size(), 100 * worst, 100 * limit);
  require(worst <= limit, "{}", detail);
  return {detail, {{"draws", draws}, {"error", worst}, {"limit", limit}}};
}

}  // namespace

std::vector<Check> frequency_checks() {
  const auto drawing = [](const SampleRow& row) {
    return [row](const Context& context) { return check_frequencies(context, row); };
  };
  return {{"frequencies/softmax", drawing(bench::nucleus_row(1.2, 1))},
          {"frequencies/nucleus", drawing(bench::nucleus_row(0.6, 0.9))}};
}

}  // namespace cria::check
