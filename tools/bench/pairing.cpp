#include "tools/bench/pairing.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>

#include "tools/bench/estimates.h"

namespace cria::bench {
namespace {

// The first pair is a warm-up: the caches are cold, and a GPU starts from idle.
constexpr int kWarmUpSteps = 2;
constexpr int kLeastPairs = 2;
constexpr int kLeastPairsToTell = 5;

/// ABBA BAAB BAAB ABBA..., the Thue-Morse sequence. Each pair of steps has both ways, and no period
/// favours either: with plain ABBA, every step that starts a page would fall to the same one.
bool is_greedy_turn(int step) { return std::popcount(static_cast<unsigned>(step)) % 2 == 0; }

double to_five_digits(double value) {
  const double scale = std::pow(10, 4 - std::floor(std::log10(value)));
  return std::round(value * scale) / scale;
}

}  // namespace

SampleRow nucleus_row(double temperature, double top_p) {
  const auto scale = static_cast<float>(1 / temperature);
  return {.mode = SampleMode::draw, .filter_scale = scale, .draw_scale = scale, .top_p = top_p};
}

Comparison compare_with_greedy(StepRig& rig, const Decoding& decoding, const SampleRow& other,
                               const PairingLimits& limits,
                               const std::function<void(int pairs)>& on_pair) {
  // For each pair, in logarithms of seconds: the middle of its two times, and greedy's less the
  // other's.
  std::vector<double> middles;
  std::vector<double> gaps;
  double earlier = 0;
  rig.decode(
      decoding, [&](int step) { return is_greedy_turn(step) ? kGreedyRow : other; },
      [&](int step, const StepResult& result, double seconds) {
        require_tokens(result);
        const double latest = std::log(seconds);
        if (step < kWarmUpSteps || step % 2 == 0) {
          earlier = latest;
          return true;
        }
        middles.push_back((earlier + latest) / 2);
        gaps.push_back(is_greedy_turn(step) ? latest - earlier : earlier - latest);
        const auto pairs = static_cast<int>(gaps.size());
        if (on_pair) on_pair(pairs);
        return pairs < kLeastPairs || (pairs < limits.pairs && !limits.time.spent());
      });

  const double middle = trimmed_mean(middles).value;
  const Estimate gap = trimmed_mean(gaps);
  Comparison result{
      .pairs = static_cast<int>(gaps.size()),
      .greedy_rate = to_five_digits(decoding.batch / std::exp(middle + gap.value / 2)),
      .other_rate = to_five_digits(decoding.batch / std::exp(middle - gap.value / 2))};
  result.low = result.ratio() * std::exp(-gap.margin);
  result.high = result.ratio() * std::exp(gap.margin);
  return result;
}

std::string describe_cost(const Comparison& comparison) {
  if (comparison.pairs < kLeastPairsToTell) return "had time for too few steps to tell its cost";
  const double cost = 100 * (1 - comparison.ratio());
  const double least = 100 * (1 - comparison.high);
  const double most = 100 * (1 - comparison.low);
  if (least > 0) {
    return fmt::format("costs {:.1f}% of greedy's speed (95% interval {:.1f}% to {:.1f}%)", cost,
                       least, most);
  }
  if (most < 0) {
    return fmt::format("is {:.1f}% faster than greedy (95% interval {:.1f}% to {:.1f}%)", -cost,
                       -most, -least);
  }
  return fmt::format("differs from greedy by less than the noise, which is {:.1f}% either way",
                     (most - least) / 2);
}

}  // namespace cria::bench
