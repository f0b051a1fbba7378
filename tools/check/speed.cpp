// Times the largest model that the device can run often enough in the time given. No speed fails.

#include <algorithm>
#include <optional>

#include "engine/checkpoint/source.h"
#include "tools/bench/ceilings.h"
#include "tools/bench/costs.h"
#include "tools/bench/pairing.h"
#include "tools/bench/random_model.h"
#include "tools/check/checks.h"
#include "tools/check/fitting.h"

namespace cria::check {
namespace {

constexpr bench::Decoding kTimedDecoding{.batch = 1, .prompt_tokens = 16, .tokens = 128};
constexpr int kLongestPrompt = 2048;
constexpr int kMostPairs = 1000;

/// The quickest of a few steps, so that a busy moment does not decide what is timed.
double probe_step(bench::StepRig& rig, bench::Budget time) {
  double least = INFINITY;
  rig.decode(
      {.tokens = 8}, [](int) { return bench::kGreedyRow; },
      [&](int step, const StepResult&, double seconds) {
        if (step > 0) least = std::min(least, seconds);
        return step < 2 || (step < 7 && !time.spent());
      });
  return least;
}

struct Prefill {
  int tokens;
  double tokens_per_second;
};

/// The longest prompt that there is time for, at its quickest.
Prefill time_prefill(bench::StepRig& rig, bench::Budget time) {
  const int most = rig.info().capacity.context;
  int tokens = std::min(kTimedDecoding.prompt_tokens, most);
  double seconds = rig.first_token_seconds(tokens, bench::kGreedyRow);
  // Twice the tokens, and time to repeat them.
  while (2 * tokens <= most && 4 * seconds < time.left()) {
    seconds = rig.first_token_seconds(tokens *= 2, bench::kGreedyRow);
  }
  for (int repeat = 0; repeat < 4 && seconds < time.left(); ++repeat) {
    seconds = std::min(seconds, rig.first_token_seconds(tokens, bench::kGreedyRow));
  }
  return {tokens, tokens / seconds};
}

/// Opens rigs one at a time, since two might not fit.
class TimedModel {
 public:
  TimedModel(const Context& context, const bench::Budget& time) : options_(context.options) {
    options_.engine.max_batch = 1;
    const bool named = !options_.model.empty();
    const std::vector<Candidate> candidates =
        named ? candidates_from(
                    read_checkpoint(*open_source(options_.model), options_.engine.quantize),
                    options_.model_name)
              : random_candidates(!context.on_cpu(), device_count(options_.engine.device));
    // A model that was asked for is worth timing whole even if that leaves few steps.
    const double longest_step = options_.seconds / (named ? 25 : 250);
    const Candidate chosen = climb(candidates, longest_step, [&](const Candidate& candidate) {
      open(candidate);
      return probe_step(*rig_, time.share(50));
    });
    if (!rig_) open(chosen);
    name_ = chosen.name;
  }

  [[nodiscard]] bench::StepRig& rig() { return *rig_; }
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  void open(const Candidate& candidate) {
    rig_.reset();
    const Checkpoint checkpoint = candidate.make();
    const auto tokenizer = options_.model.empty()
                               ? bench::placeholder_tokenizer(checkpoint.model.vocab_size())
                               : open_source(options_.model)->text_model({}).tokenizer;
    rig_.emplace(checkpoint, *tokenizer, options_.engine, 1,
                 std::min(kLongestPrompt, checkpoint.model.max_context));
  }

  Options options_;
  std::optional<bench::StepRig> rig_;
  std::string name_;
};

struct Speeds {
  std::string what;
  Prefill prefill;
  bench::Comparison decode;
  double step_bytes;  ///< Of weights and cache, midway through decoding.
};

Speeds time_model(const Context& context, const bench::Budget& time) {
  TimedModel model(context, time);
  bench::StepRig& rig = model.rig();
  for (const auto& fact : facts_of(rig.info())) {
    if (std::ranges::count(context.device_facts, fact) > 0) continue;
    context.listener.on_fact(fact.first + ", timed", fact.second);
  }
  const Prefill prefill = time_prefill(rig, time.share(4));
  bench::Decoding decoding = kTimedDecoding;
  const int room = rig.info().capacity.context - decoding.prompt_tokens;
  require(room > 0, "the model's context is too short to time");
  decoding.tokens = std::min(decoding.tokens, room);
  // The last tenth is for the bandwidth.
  const bench::Comparison decode = bench::compare_with_greedy(
      rig, decoding, bench::nucleus_row(0.6, 0.9), {time.share(1.1), kMostPairs});
  const SequenceSpan midway{
      .token_count = 1,
      .position = decoding.prompt_tokens + std::min(decoding.tokens / 2, decode.pairs)};
  return {fmt::format("{} ({})", model.name(), name_of(rig.dtype())), prefill, decode,
          bench::costs_of(rig.checkpoint().model, {&midway, 1}, {rig.options().eight_bit_cache})
              .back()
              .bytes};
}

}  // namespace

Finding check_speed(const Context& context) {
  const EngineOptions& engine = context.options.engine;
  const Speeds speeds = time_model(context, bench::Budget(context.options.seconds));
  // A device that could only manage a small model has no time or room for a large buffer either.
  const auto buffer_bytes = std::clamp(static_cast<size_t>(4 * speeds.step_bytes), size_t{1} << 26,
                                       bench::kBandwidthBytes);
  const double bandwidth = bench::measure_bandwidth(engine.device, engine.threads, buffer_bytes);
  const bench::Comparison& decode = speeds.decode;
  const double share = speeds.step_bytes * decode.greedy_rate / bandwidth;
  return {fmt::format("{}, at batch 1\n"
                      "decode   {:g} tokens/s, which reads at {:.0f}% of the {:.1f} GB/s measured\n"
                      "prefill  {:.0f} tokens/s, for a prompt of {}\n"
                      "nucleus  {:g} tokens/s, {:.3f} of greedy's over {} steps of each, so it\n"
                      "         {}",
                      speeds.what, decode.greedy_rate, 100 * share, bandwidth / 1e9,
                      speeds.prefill.tokens_per_second, speeds.prefill.tokens, decode.other_rate,
                      decode.ratio(), decode.pairs, bench::describe_cost(decode)),
          {{"decode_tokens_per_second", decode.greedy_rate},
           {"bytes_per_second", bandwidth},
           {"bandwidth_share", share},
           {"prefill_tokens", speeds.prefill.tokens},
           {"prefill_tokens_per_second", speeds.prefill.tokens_per_second},
           {"nucleus_tokens_per_second", decode.other_rate},
           {"ratio", decode.ratio()},
           {"ratio_low", decode.low},
           {"ratio_high", decode.high}}};
}

}  // namespace cria::check
