#include <fmt/format.h>

#include <random>

#include "cria/stream.h"
#include "tools/bench/ceilings.h"
#include "tools/bench/clock.h"
#include "tools/bench/costs.h"
#include "tools/bench/engine_load.h"
#include "tools/bench/estimates.h"
#include "tools/bench/report.h"

namespace cria::bench {
namespace {

constexpr int kRequestsPerSlot = 4;

/// From a half to one and a half times the lengths asked for.
std::vector<Lengths> mixed_lengths(const Settings& settings, int count) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs should be comparable
  const auto around = [&](int mean) { return mean - mean / 2 + static_cast<int>(random() % mean); };
  std::vector<Lengths> all(count);
  for (Lengths& lengths : all) lengths = {around(settings.prompt_tokens), around(settings.tokens)};
  return all;
}

/// The time of a device at its ceilings that runs each prompt by itself and decodes in full
/// batches.
double roofline_seconds(const Model& model, const std::vector<Lengths>& requests, int batch,
                        const Ceilings& ceilings) {
  const auto step_seconds = [&](const std::vector<SequenceSpan>& sequences) {
    const Cost cost = costs_of(model, sequences).back();
    return std::max(cost.bytes / ceilings.bytes_per_second, cost.flops / ceilings.flops_per_second);
  };
  double seconds = 0;
  for (const Lengths& request : requests) {
    const SequenceSpan midway{.token_count = 1, .position = request.prompt + request.output / 2};
    seconds += step_seconds({{.token_count = request.prompt}}) +
               step_seconds(std::vector(batch, midway)) * (request.output - 1) / batch;
  }
  return seconds;
}

double run_jobs(Runtime& runtime, const std::vector<Job>& jobs) {
  const Clock::time_point start = Clock::now();
  std::vector<Stream> streams;
  streams.reserve(jobs.size());
  for (const Job& job : jobs) streams.emplace_back(runtime.submit(job, Runtime::WhenFull::wait));
  for (Stream& stream : streams) stream.result();
  return seconds_since(start);
}

}  // namespace

void measure_serving(const Settings& settings) {
  const int batch = std::ranges::max(settings.batches);
  const std::vector<Lengths> requests = mixed_lengths(settings, kRequestsPerSlot * batch);
  Lengths total{0, 0};
  int longest = 0;
  for (const Lengths& request : requests)
    longest = std::max(longest, request.prompt + request.output);
  const ChosenModel model = open_model(settings);
  const std::unique_ptr<Runtime> runtime = open_runtime(settings, model, longest);
  std::vector<Job> jobs;
  for (const Lengths& request : requests) {
    total = {total.prompt + request.prompt, total.output + request.output};
    jobs.push_back(make_job(*runtime, static_cast<int>(jobs.size()), request, settings.temperature,
                            settings.top_p));
  }

  run_jobs(*runtime, {jobs.front()});  // a warm-up
  std::vector<double> times(settings.repeats);
  for (double& time : times) time = run_jobs(*runtime, jobs);
  const double seconds = median(times);
  const ModelInfo& info = runtime->info();
  const double share = roofline_seconds(model.checkpoint.model, requests, batch,
                                        measure_ceilings(info.device, settings.engine.threads)) /
                       seconds;
  if (settings.json) {
    const Report result = {{"batch", batch},
                           {"requests", requests.size()},
                           {"prompt_tokens", total.prompt},
                           {"output_tokens", total.output},
                           {"seconds", seconds},
                           {"roofline_share", share}};
    return print_json({{"model", model_name(settings)},
                       {"device_name", info.device_name},
                       {"results", boost::json::array(1, result)}});
  }
  console::print(
      fmt::format("{} on {}: {} requests, {} at a time\n"
                  "{:.1f} output tokens/s beside {:.1f} of prompts; {:.1f}% of the roofline\n",
                  model_name(settings), info.device_name, requests.size(), batch,
                  total.output / seconds, total.prompt / seconds, 100 * share));
}

}  // namespace cria::bench
