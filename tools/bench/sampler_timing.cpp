#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <map>
#include <stdexcept>

#include "engine/backend/backend.h"
#include "tools/bench/estimates.h"
#include "tools/bench/sampler_rig.h"
#include "tools/bench/settings.h"
#include "tools/console/console.h"

namespace cria::bench {
namespace {

using Json = nlohmann::ordered_json;

std::vector<SampleRow> make_rows(const Settings& settings, int batch, SampleMode mode) {
  const auto scale = static_cast<float>(1 / settings.temperature);
  std::vector<SampleRow> rows(
      batch, {.mode = mode, .filter_scale = scale, .draw_scale = scale, .top_p = settings.top_p});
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
    const int ordinal = device == "auto" ? 0 : cuda_ordinal(device);
    if (has_cuda_device(ordinal)) return {make_cuda_sampler_rig(input, ordinal), true};
    if (device != "auto") throw std::runtime_error("cannot use " + device + ": no such GPU");
  }
  return {make_cpu_sampler_rig(input, settings.engine.threads), false};
}

/// Microseconds for each method.
Json time_methods(const Settings& settings, const OpenRig& open, int batch) {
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
  Json microseconds = Json::object();
  for (const std::string& name : settings.methods) {
    if (seconds.contains(name)) microseconds[name] = 1e6 * median(seconds[name]);
  }
  if (microseconds.empty()) throw std::invalid_argument("--methods on_host needs a GPU");
  return microseconds;
}

std::string table(const Json& report) {
  std::string text =
      fmt::format("sampler on {}: microseconds for rows of {} logits\nlogits  batch",
                  report["device_name"].get<std::string>(), report["vocab_size"].get<int>());
  for (const auto& method : report["results"].front()["microseconds"].items()) {
    text += fmt::format(" {:>10}", method.key());
  }
  for (const Json& result : report["results"]) {
    text += fmt::format("\n{:<7} {:>5}", result["logits"].get<std::string>(),
                        result["batch"].get<int>());
    for (const Json& time : result["microseconds"]) {
      text += fmt::format(" {:>10.1f}", time.get<double>());
    }
  }
  return text;
}

}  // namespace

void measure_sampler(const Settings& settings) {
  Json report = {{"device_name", ""},
                 {"vocab_size", settings.vocab_size},
                 {"temperature", settings.temperature},
                 {"top_p", settings.top_p}};
  for (const std::string& kind : settings.logits) {
    for (const int batch : settings.batches) {
      const LogitShape shape = kind == "peaked" ? LogitShape::peaked : LogitShape::flat;
      const OpenRig open =
          open_rig(settings, {.vocab_size = settings.vocab_size,
                              .token_limit = settings.vocab_size,
                              .logits = make_logits(shape, batch, settings.vocab_size, 1),
                              .rows = make_rows(settings, batch, SampleMode::draw)});
      report["device_name"] = open.rig->device_name();
      report["results"].push_back({{"logits", kind},
                                   {"batch", batch},
                                   {"microseconds", time_methods(settings, open, batch)}});
    }
  }
  console::print((settings.json ? report.dump() : table(report)) + "\n");
}

}  // namespace cria::bench
