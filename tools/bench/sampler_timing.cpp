#include <fmt/format.h>

#include <map>
#include <stdexcept>

#include "engine/backend/backend.h"
#include "tools/bench/estimates.h"
#include "tools/bench/pairing.h"
#include "tools/bench/report.h"
#include "tools/bench/sampler_rig.h"
#include "tools/bench/settings.h"

namespace cria::bench {
namespace {

std::vector<SampleRow> make_rows(const Settings& settings, int batch, SampleMode mode) {
  SampleRow row = nucleus_row(settings.temperature, settings.top_p);
  row.mode = mode;
  std::vector<SampleRow> rows(batch, row);
  for (int index = 0; index < batch; ++index) rows[index].slot = rows[index].choice = index;
  return rows;
}

struct OpenRig {
  std::unique_ptr<SamplerRig> rig;
  bool on_gpu;
};

OpenRig open_rig(const Settings& settings, const SamplerInput& input) {
  const std::string& device = settings.engine.device;
  if (device != "cpu") {
    const int ordinal = device == "auto" ? 0 : cuda_ordinals(device).front();
    if (has_cuda_device(ordinal)) return {make_cuda_sampler_rig(input, ordinal), true};
    if (device != "auto") throw std::runtime_error("cannot use " + device + ": no such GPU");
  }
  return {make_cpu_sampler_rig(input, settings.engine.threads), false};
}

/// Microseconds for each method.
Report time_methods(const Settings& settings, const OpenRig& open, int batch) {
  const std::map<std::string, SamplerMethod> methods = {{"greedy", SamplerMethod::select},
                                                        {"select", SamplerMethod::select},
                                                        {"full_sort", SamplerMethod::full_sort},
                                                        {"on_host", SamplerMethod::on_host}};
  std::map<std::string, std::vector<double>> seconds;
  for (int repeat = 0; repeat < settings.repeats; ++repeat) {
    for (const std::string& name : settings.methods) {
      if (name == "on_host" && !open.on_gpu) continue;
      open.rig->set_rows(
          make_rows(settings, batch, name == "greedy" ? SampleMode::greedy : SampleMode::draw));
      seconds[name].push_back(open.rig->time(methods.at(name), settings.iterations));
    }
  }
  Report microseconds;
  for (const std::string& name : settings.methods) {
    if (seconds.contains(name)) microseconds[name] = 1e6 * median(seconds[name]);
  }
  if (microseconds.empty()) throw std::invalid_argument("--methods on_host needs a GPU");
  return microseconds;
}

}  // namespace

void measure_sampler(const Settings& settings) {
  std::string device_name;
  boost::json::array results;
  std::string heading;
  std::string rows;
  for (const std::string& kind : settings.logits) {
    for (const int batch : settings.batches) {
      const LogitShape shape = kind == "peaked" ? LogitShape::peaked : LogitShape::flat;
      const OpenRig open =
          open_rig(settings, {.vocab_size = settings.vocab_size,
                              .token_limit = settings.vocab_size,
                              .logits = make_logits(shape, batch, settings.vocab_size, 1),
                              .rows = make_rows(settings, batch, SampleMode::draw)});
      device_name = open.rig->device_name();
      const Report times = time_methods(settings, open, batch);
      results.push_back({{"logits", kind}, {"batch", batch}, {"microseconds", times}});
      heading = "logits  batch";
      rows += fmt::format("\n{:<7} {:>5}", kind, batch);
      for (const auto& method : times) {
        heading += fmt::format(" {:>10}", std::string_view(method.key()));
        rows += fmt::format(" {:>10.1f}", method.value().as_double());
      }
    }
  }
  if (settings.json) {
    return print_json({{"device_name", device_name},
                       {"vocab_size", settings.vocab_size},
                       {"temperature", settings.temperature},
                       {"top_p", settings.top_p},
                       {"results", results}});
  }
  console::print(fmt::format("sampler on {}: microseconds for rows of {} logits\n{}{}\n",
                             device_name, settings.vocab_size, heading, rows));
}

}  // namespace cria::bench
