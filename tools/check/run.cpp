#include <algorithm>
#include <iterator>

#include "tools/bench/random_model.h"
#include "tools/check/checks.h"
#include "tools/check/host.h"

namespace cria::check {
namespace {

std::vector<Check> all_checks(const Options& options) {
  std::vector<Check> checks = logits_checks();
  std::ranges::move(attention_checks(), std::back_inserter(checks));
  checks.push_back({"pooling", check_pooling});
  checks.push_back({"sampler", check_sampler});
  std::ranges::move(frequency_checks(), std::back_inserter(checks));
  checks.push_back({"repeat", check_repeats});
  checks.push_back({"offload", check_offload, /*needs_gpu=*/true});
  const auto add_for_all_gpus = [&](const char* name, Finding (*run)(const Context&)) {
    checks.push_back({.name = name, .run = run, .takes_several_gpus = true});
  };
  if (options.engine.device.find(',') != std::string::npos) add_for_all_gpus("split", check_split);
  if (!options.model.empty()) add_for_all_gpus("model", check_model);
  if (options.seconds > 0) add_for_all_gpus("speed", check_speed);
  return checks;
}

std::vector<Check> chosen_checks(const Options& options) {
  std::vector<Check> checks = all_checks(options);
  if (options.only.empty()) return checks;
  for (const std::string& start : options.only) {
    const auto matches = [&](const Check& check) { return check.name.starts_with(start); };
    require(start != "model" || !options.model.empty(), "--only model needs a model: give -m");
    require(start == "device" || std::ranges::any_of(checks, matches),
            "--only: no check's name starts with '{}'", start);
  }
  std::erase_if(checks, [&](const Check& check) {
    return std::ranges::none_of(
        options.only, [&](const std::string& one) { return check.name.starts_with(one); });
  });
  return checks;
}

std::string describe_settings(const Options& options) {
  const EngineOptions& engine = options.engine;
  std::string flags = fmt::format("--device {} --dtype {} --threads {} --seconds {}", engine.device,
                                  engine.dtype, engine.threads, options.seconds);
  if (engine.memory_budget > 0) flags += fmt::format(" --memory-budget {}", engine.memory_budget);
  if (!engine.quantize.empty()) flags += " --quantize " + engine.quantize;
  if (engine.offload) flags += " --offload";
  if (engine.kv_dtype != "auto") flags += " --kv-dtype " + engine.kv_dtype;
  if (engine.reproducible) flags += " --reproducible";
  if (!options.model.empty()) flags += " -m " + options.model_name;
  return flags;
}

/// Settles which device "auto" means, and describes it.
Finding open_device(Context& context) {
  EngineOptions& engine = context.options.engine;
  bench::ModelShape shape = small_shape();
  shape.attention.heads *= device_count(engine.device);
  std::string why_not_cuda;
  const std::unique_ptr<Backend> backend = open_backend(
      engine.device, bench::lively_checkpoint(shape),
      {.kv_tokens = kPageTokens, .threads = engine.threads, .token_limit = shape.vocab_size},
      why_not_cuda);
  const BackendInfo& info = backend->info();
  if (engine.device == "auto" && info.device == "cpu") {
    context.listener.on_fact("no GPU", why_not_cuda.empty() ? "built without CUDA" : why_not_cuda);
  }
  engine.device = info.device;
  context.device_facts = facts_of(info);
  for (const auto& [name, value] : context.device_facts) context.listener.on_fact(name, value);
  return {fmt::format("{} ({})", info.device, info.device_name)};
}

bool attempt(const std::string& name, const Listener& listener,
             const std::function<Finding()>& check) {
  bool ok = true;
  Finding finding;
  try {
    finding = check();
  } catch (const std::exception& error) {
    ok = false;
    finding.detail = error.what();
  }
  listener.on_check(name, ok, finding);
  return ok;
}

}  // namespace

void run(const Options& options, const Listener& listener) {
  const std::vector<Check> checks = chosen_checks(options);
  for (const auto& [name, value] : describe_host()) listener.on_fact(name, value);
  listener.on_fact("settings", describe_settings(options));

  Context context{options, listener};
  if (!attempt("device", listener, [&] { return open_device(context); })) return;
  Context on_first = context;
  on_first.options.engine.device = first_device(context.options.engine.device);
  for (const Check& check : checks) {
    if (check.needs_gpu && context.on_cpu()) continue;
    attempt(check.name, listener,
            [&] { return check.run(check.takes_several_gpus ? context : on_first); });
  }
}

}  // namespace cria::check
