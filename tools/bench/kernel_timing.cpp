#include <fmt/format.h>

#include <stdexcept>

#include "tools/bench/ceilings.h"
#include "tools/bench/chosen_model.h"
#include "tools/bench/costs.h"
#include "tools/bench/cuda_rigs.h"
#include "tools/bench/report.h"
#include "tools/bench/step_rig.h"

namespace cria::bench {
namespace {

std::vector<Cost> costs_in(const StepRig& rig, const Step& step) {
  return costs_of(rig.checkpoint().model, step.sequences,
                  {rig.options().eight_bit_cache, rig.shared_tokens()});
}

Cost cost_named(const std::string& name, const StepRig& rig, const Step& step) {
  for (const Cost& cost : costs_in(rig, step)) {
    if (cost.name() == name) return cost;
  }
  throw std::invalid_argument(
      "an operation is qkv, attention, output, mlp_in, mlp_out, logits or step");
}

void add_attention_facts(const StepRig& rig, const Step& step, Report& report) {
  const AttentionLayout layout(rig.checkpoint().model, rig.options());
  const AttentionFacts facts = cuda_attention_facts(layout, rig.info().capacity, step);
  report["stages"] = facts.stages;
  report["stage_bytes"] = facts.stage_bytes;
  report["team_blocks"] = facts.team_blocks;
  report["team_chunks"] = boost::json::array(facts.team_chunks.begin(), facts.team_chunks.end());
  report["merges"] = facts.merges;
  report["longest_merge"] = facts.longest_merge;
}

}  // namespace

void measure_kernels(const Settings& settings) {
  StepRig rig = open_step_rig(settings, settings.prompt_tokens);
  rig.fill_cache(settings.prompt_tokens);
  const BackendInfo& info = rig.info();
  const Ceilings ceilings = measure_ceilings(info.device, settings.engine.threads);
  Report report = {{"model", model_name(settings)},
                   {"layers", rig.checkpoint().model.layer_count()},
                   {"device_name", info.device_name},
                   {"prompt_tokens", settings.prompt_tokens},
                   {"reproducible", settings.engine.reproducible},
                   {"bytes_per_second", ceilings.bytes_per_second},
                   {"flops_per_second", ceilings.flops_per_second}};
  if (!settings.json) {
    console::print(
        fmt::format("{} on {}, which does {:.1f} GB/s and {:.0f} GFLOP/s; prompts of {} tokens\n"
                    "load     tokens operation  microseconds bandwidth  matmul  tokens/s\n",
                    model_name(settings), info.device_name, ceilings.bytes_per_second / 1e9,
                    ceilings.flops_per_second / 1e9, settings.prompt_tokens));
  }
  boost::json::array results;
  const auto measure = [&](const char* load, const Step& step) {
    for (const Cost& cost : costs_in(rig, step)) {
      const double seconds = rig.seconds(step, {.only = cost.operation}, settings.repeats);
      const double microseconds = 1e6 * seconds / cost.launches;
      const double bandwidth_share = cost.bytes / seconds / ceilings.bytes_per_second;
      const double matmul_share = cost.flops / seconds / ceilings.flops_per_second;
      Report result = {{"load", load},
                       {"tokens", step.tokens.size()},
                       {"operation", cost.name()},
                       {"microseconds", microseconds},
                       {"bandwidth_share", bandwidth_share},
                       {"matmul_share", matmul_share}};
      std::string line =
          fmt::format("{:<8} {:>6} {:<10} {:>11.1f} {:>9.1f}% {:>6.1f}% ", load, step.tokens.size(),
                      cost.name(), microseconds, 100 * bandwidth_share, 100 * matmul_share);
      if (cost.operation.empty()) {
        const double rate = static_cast<double>(step.tokens.size()) / seconds;
        result["tokens_per_second"] = rate;
        line += fmt::format(" {:>9.1f}", rate);
      }
      results.push_back(result);
      if (!settings.json) console::print(line + "\n");
    }
  };
  for (const int batch : settings.batches) {
    measure("decode", rig.decode_step(batch, settings.new_tokens));
  }
  measure("prefill", rig.prefill_step());
  report["results"] = results;
  if (settings.json) print_json(report);
}

void measure_operation(const Settings& settings) {
  StepRig rig = open_step_rig(settings, settings.prompt_tokens);
  cost_named(settings.operation, rig, rig.decode_step(1));  // before the slow part
  rig.fill_cache(settings.prompt_tokens);
  boost::json::array results;
  for (const int batch : settings.batches) {
    const Step step = rig.decode_step(batch, settings.new_tokens);
    const Cost cost = cost_named(settings.operation, rig, step);
    const double microseconds =
        1e6 * rig.seconds(step, {.only = cost.operation}, settings.repeats) / cost.launches;
    results.push_back({{"batch", batch}, {"microseconds", microseconds}});
    if (!settings.json) console::print(fmt::format("batch {}: {:.1f} us\n", batch, microseconds));
  }
  if (settings.json) print_json({{"operation", settings.operation}, {"results", results}});
}

void run_once(const Settings& settings) {
  StepRig rig = open_step_rig(settings, settings.prompt_tokens);
  const Step step = rig.decode_step(std::ranges::max(settings.batches), settings.new_tokens);
  const Cost cost = cost_named(settings.once, rig, step);
  rig.run_once(step, {.only = cost.operation});
  Report report = {{"bytes", cost.bytes}, {"flops", cost.flops}};
  if (cost.operation == "attention" && rig.info().device != "cpu")
    add_attention_facts(rig, step, report);
  print_json(report);
}

}  // namespace cria::bench
