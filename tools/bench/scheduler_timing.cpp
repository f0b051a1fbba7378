#include <fmt/format.h>

#include <random>

#include "engine/scheduler/scheduler.h"
#include "tools/bench/clock.h"
#include "tools/bench/cuda_rigs.h"
#include "tools/bench/estimates.h"
#include "tools/bench/random_model.h"
#include "tools/bench/report.h"
#include "tools/bench/settings.h"

namespace cria::bench {
namespace {

/// Seconds in each part of the host's work, over the steps that decode the whole batch.
struct HostTimes {
  int steps = 0;
  double schedule = 0;
  double pack = 0;
  double update = 0;
};

HostTimes run_once(const Settings& settings, int sequences) {
  const ModelShape shape = named_shape("llama-3.1-8b");
  const int length = settings.prompt_tokens + settings.tokens;
  const int pages = sequences * ceil_div(length, kPageTokens);
  const Capacity capacity{.sequences = sequences,
                          .step_tokens = sequences * settings.prompt_tokens,
                          .logit_rows = sequences,
                          .pages = pages,
                          .context = length,
                          .spare_pages = pages};
  const auto tokenizer = placeholder_tokenizer(shape.vocab_size);
  const GenerationConfig generation{.eos_tokens = {0}};
  JobContext context{*tokenizer, generation, shape.vocab_size, length, nullptr, capacity};
  context.has_prefix_cache = settings.engine.prefix_cache;
  Scheduler scheduler(context);
  const auto pack = make_cuda_packing(capacity, shape.attention);

  std::mt19937 random(sequences);
  const auto random_token = [&] {
    return static_cast<Token>(1 + random() % (shape.vocab_size - 1));
  };
  for (int index = 0; index < sequences; ++index) {
    std::vector<Token> prompt(settings.prompt_tokens);
    std::ranges::generate(prompt, random_token);
    scheduler.add(
        std::make_shared<Channel>(make_job({.prompt = prompt, .stop = {"\n\n"}}, context)));
  }

  HostTimes times;
  Batch batch;
  StepResult result{std::vector<Sampled>(sequences),
                    std::vector<Sampled>(sequences * kMaxTopLogprobs)};
  for (int step = 0; step < settings.tokens; ++step) {
    for (Sampled& sampled : result.sampled) sampled.token = random_token();
    const auto timed = [&](double& total, const auto& work) {
      const Clock::time_point start = Clock::now();
      work();
      if (step > 0) total += seconds_since(start);
    };
    timed(times.schedule, [&] { scheduler.schedule(batch); });
    if (pack) timed(times.pack, [&] { pack(batch.step); });
    timed(times.update, [&] { scheduler.update(batch, result); });
    times.steps = step;
  }
  return times;
}

}  // namespace

void measure_scheduler(const Settings& settings) {
  constexpr int64_t kMostTokens = int64_t{1} << 24;
  if (int64_t{std::ranges::max(settings.batches)} * (settings.prompt_tokens + settings.tokens) >
      kMostTokens) {
    throw std::invalid_argument(
        fmt::format("the sequences may hold {} tokens in all", kMostTokens));
  }
  boost::json::array results;
  std::string table = fmt::format(
      "host microseconds for a decode step: {} + {} tokens, median of {}\n"
      "sequences  schedule      pack    update     total  a sequence\n",
      settings.prompt_tokens, settings.tokens, settings.repeats);
  for (const int sequences : settings.batches) {
    std::vector<HostTimes> runs(settings.repeats);
    std::ranges::generate(runs, [&] { return run_once(settings, sequences); });
    const auto microseconds = [&](double HostTimes::* part) {
      std::vector<double> values(runs.size());
      std::ranges::transform(runs, values.begin(),
                             [&](const HostTimes& run) { return 1e6 * run.*part / run.steps; });
      return median(values);
    };
    const double schedule = microseconds(&HostTimes::schedule);
    const double pack = microseconds(&HostTimes::pack);
    const double update = microseconds(&HostTimes::update);
    const double total = schedule + pack + update;
    results.push_back(
        {{"batch", sequences},
         {"microseconds",
          {{"schedule", schedule}, {"pack", pack}, {"update", update}, {"total", total}}}});
    table += fmt::format("{:>9} {:>9.1f} {:>9.1f} {:>9.1f} {:>9.1f} {:>11.3f}\n", sequences,
                         schedule, pack, update, total, total / sequences);
  }
  if (!settings.json) return console::print(table);
  print_json({{"prompt_tokens", settings.prompt_tokens},
              {"tokens", settings.tokens},
              {"results", results}});
}

}  // namespace cria::bench
