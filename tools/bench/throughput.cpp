#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tools/bench/chosen_model.h"
#include "tools/bench/estimates.h"
#include "tools/bench/pairing.h"
#include "tools/bench/report.h"

namespace cria::bench {
namespace {

/// What greedy decoding is compared with.
struct Rival {
  const char* name;
  std::string settings;
  SampleRow row;
};

Rival rival_of(const Settings& settings) {
  if (settings.control) return {"control", "greedy again, so the true ratio is 1", kGreedyRow};
  return {"nucleus", fmt::format("temperature {}, top-p {}", settings.temperature, settings.top_p),
          nucleus_row(settings.temperature, settings.top_p)};
}

double first_token_ms(StepRig& rig, const Settings& settings, const SampleRow& row, Budget time) {
  std::vector<double> seconds;
  do {
    seconds.push_back(rig.first_token_seconds(settings.prompt_tokens, row));
  } while (std::ssize(seconds) < settings.repeats && !time.spent());
  return 1e3 * median(seconds);
}

Comparison compare_batch(StepRig& rig, const Settings& settings, int batch, const Rival& rival,
                         Budget time) {
  constexpr double kSecondsBetweenReports = 10;
  const int64_t pairs = int64_t{settings.repeats} * settings.tokens;
  console::report(fmt::format("batch {}: timing {} pairs of steps, or for {:.0f} s", batch, pairs,
                              std::max(time.left(), 0.0)));
  Budget quiet(kSecondsBetweenReports);
  return compare_with_greedy(
      rig, {batch, settings.prompt_tokens, settings.tokens}, rival.row, {time, pairs},
      [&](int done) {
        if (!quiet.spent()) return;
        console::report(fmt::format("batch {}: {} pairs so far", batch, done));
        quiet = Budget(kSecondsBetweenReports);
      });
}

std::string heading(const StepRig& rig, const Settings& settings, const Rival& rival,
                    double greedy_ms, double rival_ms) {
  return fmt::format(
      "model        {} ({}, {} layers{})\n"
      "device       {} ({})\n"
      "lengths      {} tokens of prompt, then {} generated\n"
      "{:<12} {}\n"
      "first token  {:.1f} ms greedy, {:.1f} ms {}, for one prompt alone\n"
      "\n"
      "The two take turns, a step each, on the same sequences.\n"
      "  tok/s     tokens a second for the whole batch, in a typical step\n"
      "  ratio     {}'s tok/s over greedy's, with its 95% confidence interval\n"
      "  pairs     how many steps of each were timed; four times as many halve the interval\n"
      "\n"
      "batch  greedy tok/s  {} tok/s  ratio        interval  pairs\n",
      model_name(settings), name_of(rig.dtype()), rig.checkpoint().model.layer_count(),
      settings.shape.empty() ? "" : ", random weights", rig.info().device, rig.info().device_name,
      settings.prompt_tokens, settings.tokens, rival.name, rival.settings, greedy_ms, rival_ms,
      rival.name, rival.name, rival.name);
}

}  // namespace

void measure_throughput(const Settings& settings) {
  StepRig rig = open_step_rig(settings, settings.prompt_tokens + settings.tokens);
  if (!rig.why_not_cuda().empty()) console::report("no GPU: " + rig.why_not_cuda());
  for (const std::string& notice : rig.info().notices) console::report(notice);
  const Budget time(settings.seconds);
  console::report(fmt::format("reading {} prompts", std::ranges::max(settings.batches)));
  rig.read_prompts(settings.prompt_tokens);

  const Rival rival = rival_of(settings);
  const double greedy_ms = first_token_ms(rig, settings, kGreedyRow, time.share(20));
  const double rival_ms = first_token_ms(rig, settings, rival.row, time.share(20));
  if (!settings.json) console::print(heading(rig, settings, rival, greedy_ms, rival_ms));

  boost::json::array results;
  std::vector<std::string> findings;
  for (size_t left = settings.batches.size(); const int batch : settings.batches) {
    const Comparison found = compare_batch(rig, settings, batch, rival, time.share(left--));
    findings.push_back(fmt::format("{} batch {}, {} {}", findings.empty() ? "At" : "at", batch,
                                   findings.empty() ? rival.name : "it", describe_cost(found)));
    results.push_back(
        {{"batch", batch},
         {"greedy", {{"tokens_per_second", found.greedy_rate}, {"first_token_ms", greedy_ms}}},
         {"nucleus", {{"tokens_per_second", found.other_rate}, {"first_token_ms", rival_ms}}},
         {"ratio", found.ratio()},
         {"ratio_low", found.low},
         {"ratio_high", found.high},
         {"pairs", found.pairs}});
    if (settings.json) continue;
    console::print(fmt::format("{:>5} {:>13g} {:>14g} {:>6.3f} {:>6.3f} to {:.3f} {:>6}\n", batch,
                               found.greedy_rate, found.other_rate, found.ratio(), found.low,
                               found.high, found.pairs));
  }
  if (!settings.json) return console::print(fmt::format("\n{}.\n", fmt::join(findings, ";\n")));
  const Report report = {{"model", model_name(settings)},
                         {"layers", rig.checkpoint().model.layer_count()},
                         {"device", rig.info().device},
                         {"device_name", rig.info().device_name},
                         {"dtype", name_of(rig.dtype())},
                         {"prompt_tokens", settings.prompt_tokens},
                         {"tokens", settings.tokens},
                         {"repeats", settings.repeats},
                         {"temperature", settings.temperature},
                         {"top_p", settings.top_p},
                         {"control", settings.control},
                         {"results", results},
                         {"verdict", fmt::format("{}.", fmt::join(findings, "; "))}};
  print_json(report);
}

}  // namespace cria::bench
