#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "cria/stream.h"
#include "engine/runtime.h"
#include "tools/bench/clock.h"
#include "tools/bench/engine_load.h"
#include "tools/bench/settings.h"
#include "tools/cli/console.h"

namespace cria::bench {
namespace {

using Json = nlohmann::ordered_json;

std::vector<Job> make_jobs(const Runtime& runtime, const Settings& settings, int batch,
                           double temperature) {
  std::vector<Job> jobs;
  jobs.reserve(batch);
  for (int index = 0; index < batch; ++index) {
    jobs.push_back(make_job(runtime, index, {settings.prompt_tokens, settings.tokens}, temperature,
                            settings.top_p));
  }
  return jobs;
}

/// The measurements of one way of decoding, one for each repeat.
struct Series {
  std::vector<double> tokens_per_second;
  std::vector<double> mean_batch;  ///< Below the batch size where prompts took several steps.
  std::vector<double> first_token_seconds;
  std::vector<double> bytes_per_token;

  [[nodiscard]] Json summary() const {
    return {{"tokens_per_second", median(tokens_per_second)},
            {"mean_batch", median(mean_batch)},
            {"first_token_ms", 1e3 * median(first_token_seconds)},
            {"bytes_to_host_per_token", median(bytes_per_token)}};
  }
};

/// Decoding is timed on the engine's thread, over the steps that hold no prompt.
void run_jobs(Runtime& runtime, std::vector<Job> jobs, Series& series) {
  const Statistics before = runtime.statistics();
  const Clock::time_point start = Clock::now();
  std::vector<Stream> streams;
  streams.reserve(jobs.size());
  for (Job& job : jobs)
    streams.emplace_back(runtime.submit(std::move(job), Runtime::WhenFull::wait));
  streams.front().next();
  series.first_token_seconds.push_back(seconds_since(start));
  for (Stream& stream : streams) stream.result();

  const Statistics after = runtime.statistics();
  const auto decoded = static_cast<double>(after.decode_tokens - before.decode_tokens);
  series.tokens_per_second.push_back(decoded / (after.decode_seconds - before.decode_seconds));
  series.mean_batch.push_back(decoded /
                              static_cast<double>(after.decode_steps - before.decode_steps));
  series.bytes_per_token.push_back(
      static_cast<double>(after.bytes_to_host - before.bytes_to_host) /
      static_cast<double>(after.generated_tokens - before.generated_tokens));
}

Json compare(Runtime& runtime, const Settings& settings, int batch) {
  const std::vector<Job> greedy_jobs = make_jobs(runtime, settings, batch, 0);
  const std::vector<Job> nucleus_jobs = make_jobs(runtime, settings, batch, settings.temperature);
  // Reads the weights in and captures the graphs.
  Series warm_up;
  run_jobs(runtime, greedy_jobs, warm_up);
  run_jobs(runtime, nucleus_jobs, warm_up);

  Series greedy;
  Series nucleus;
  std::vector<double> ratios;
  for (int repeat = 0; repeat < settings.repeats; ++repeat) {
    // Each goes first in turn, so that a drift in the machine's speed favours neither.
    if (repeat % 2 == 0) run_jobs(runtime, greedy_jobs, greedy);
    run_jobs(runtime, nucleus_jobs, nucleus);
    if (repeat % 2 == 1) run_jobs(runtime, greedy_jobs, greedy);
    ratios.push_back(nucleus.tokens_per_second.back() / greedy.tokens_per_second.back());
  }
  return {{"batch", batch},
          {"greedy", greedy.summary()},
          {"nucleus", nucleus.summary()},
          {"ratio", median(ratios)},
          {"ratio_min", std::ranges::min(ratios)},
          {"ratio_max", std::ranges::max(ratios)}};
}

std::string table_row(const Json& result) {
  const Json& nucleus = result["nucleus"];
  return fmt::format(
      "{:>5} {:>13.1f} {:>14.1f} {:>6.3f} {:>7.3f}-{:.3f} {:>15.1f} {:>14.1f}\n",
      result["batch"].get<int>(), result["greedy"]["tokens_per_second"].get<double>(),
      nucleus["tokens_per_second"].get<double>(), result["ratio"].get<double>(),
      result["ratio_min"].get<double>(), result["ratio_max"].get<double>(),
      nucleus["first_token_ms"].get<double>(), nucleus["bytes_to_host_per_token"].get<double>());
}

}  // namespace

void measure_throughput(const Settings& settings) {
  const std::unique_ptr<Runtime> runtime =
      open_runtime(settings, open_model(settings), settings.prompt_tokens + settings.tokens);
  const ModelInfo& info = runtime->info();
  const std::string& model = model_name(settings);
  Json report = {{"model", model},
                 {"layers", info.layers},
                 {"device", info.device},
                 {"device_name", info.device_name},
                 {"dtype", info.dtype},
                 {"prompt_tokens", settings.prompt_tokens},
                 {"tokens", settings.tokens},
                 {"repeats", settings.repeats},
                 {"temperature", settings.temperature},
                 {"top_p", settings.top_p}};
  if (!settings.json) {
    cli::print(fmt::format(
        "{} ({}) on {} ({}): {} + {} tokens, median of {}\n"
        "batch  greedy tok/s  nucleus tok/s  ratio        spread  first token ms  host B/token\n",
        model, info.dtype, info.device, info.device_name, settings.prompt_tokens, settings.tokens,
        settings.repeats));
  }
  for (const int batch : settings.batches) {
    report["results"].push_back(compare(*runtime, settings, batch));
    if (!settings.json) cli::print(table_row(report["results"].back()));
  }
  if (settings.json) cli::print(report.dump() + "\n");
}

}  // namespace cria::bench
