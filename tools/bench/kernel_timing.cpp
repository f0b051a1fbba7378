#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <stdexcept>

#include "tools/bench/ceilings.h"
#include "tools/bench/chosen_model.h"
#include "tools/bench/costs.h"
#include "tools/bench/step_rig.h"
#include "tools/console/console.h"

namespace cria::bench {
namespace {

using Json = nlohmann::ordered_json;

std::string kernel_row(const Json& result) {
  return fmt::format("{:<8} {:>6} {:<10} {:>11.1f} {:>9.1f}% {:>6.1f}% {}\n",
                     result["load"].get<std::string>(), result["tokens"].get<int>(),
                     result["operation"].get<std::string>(), result["microseconds"].get<double>(),
                     100 * result["bandwidth_share"].get<double>(),
                     100 * result["matmul_share"].get<double>(),
                     result.contains("tokens_per_second")
                         ? fmt::format(" {:>9.1f}", result["tokens_per_second"].get<double>())
                         : "");
}

}  // namespace

void measure_kernels(const Settings& settings) {
  StepRig rig = open_step_rig(settings, settings.prompt_tokens);
  rig.fill_cache(settings.prompt_tokens);
  const BackendInfo& info = rig.info();
  const Ceilings ceilings = measure_ceilings(info.device, settings.engine.threads);
  Json report = {{"model", model_name(settings)},
                 {"layers", rig.checkpoint().config.layers},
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
  const auto measure = [&](const char* load, const Step& step) {
    for (const Cost& cost : costs_of(rig.checkpoint(), step.sequences)) {
      const double seconds = rig.seconds(step, {.only = cost.operation}, settings.repeats);
      report["results"].push_back(
          {{"load", load},
           {"tokens", step.tokens.size()},
           {"operation", cost.name},
           {"microseconds", 1e6 * seconds / cost.launches},
           {"bandwidth_share", cost.bytes / seconds / ceilings.bytes_per_second},
           {"matmul_share", cost.flops / seconds / ceilings.flops_per_second}});
      if (!cost.operation) {
        report["results"].back()["tokens_per_second"] =
            static_cast<double>(step.tokens.size()) / seconds;
      }
      if (!settings.json) console::print(kernel_row(report["results"].back()));
    }
  };
  for (const int batch : settings.batches) measure("decode", rig.decode_step(batch));
  measure("prefill", rig.prefill_step());
  if (settings.json) console::print(report.dump() + "\n");
}

void run_once(const Settings& settings) {
  StepRig rig = open_step_rig(settings, settings.prompt_tokens);
  const Step step = rig.decode_step(std::ranges::max(settings.batches));
  for (const Cost& cost : costs_of(rig.checkpoint(), step.sequences)) {
    if (cost.name != settings.once) continue;
    rig.run_once(step, {.only = cost.operation});
    return console::print(Json{{"bytes", cost.bytes}, {"flops", cost.flops}}.dump() + "\n");
  }
  throw std::invalid_argument(
      "--once takes qkv, attention, output, mlp_in, mlp_out, logits or step");
}

}  // namespace cria::bench
