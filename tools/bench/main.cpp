#include <algorithm>
#include <exception>
#include <stdexcept>

#include "tools/bench/random_quantised.h"
#include "tools/bench/settings.h"
#include "tools/console/console.h"
#include "tools/console/engine_flags.h"
#include "tools/console/fetch.h"

namespace cria::bench {
namespace {

// A GPU takes keys in chunks of 128. A prompt of this length needs a second chunk, and so a merge,
// after 16 steps.
constexpr int kPromptTokensBeforeSecondChunk = 113;

void add_flags(CLI::App& app, Settings& settings) {
  console::add_model_flags(app, settings.model, settings.engine);
  const auto add_count = [&](const char* name, auto& value, const char* help, int least, int most) {
    return app.add_option(name, value, help)->capture_default_str()->check(CLI::Range(least, most));
  };
  CLI::Option* shape =
      app.add_option("--shape", settings.shape, "Random weights in place of a model")
          ->check(CLI::IsMember({"llama-3.2-1b", "llama-3.1-8b", "gemma-3-12b", "qwen3-30b-a3b"}))
          ->excludes("--model", "--revision");
  app.add_option("--format", settings.format, "Quantise the shape's matrices as such a file does")
      ->check(CLI::IsMember(recipe_names()))
      ->needs(shape);
  add_count("--layers", settings.layers, "Layers of the shape; 0 is all", 0, 1024)->needs(shape);
  add_count("--vocab-size", settings.vocab_size, "Of the shape, or of the sampler's rows", 2,
            1 << 20)
      ->excludes("--model", "--revision");
  add_count("--batch", settings.batches, "Batch sizes", 1, 4096)->delimiter(',');
  add_count("--tokens", settings.tokens, "Tokens that each sequence generates", 2, 1 << 20);
  add_count("--prompt-tokens", settings.prompt_tokens, "Tokens in each prompt", 1, 1 << 20);
  add_count("--new-tokens", settings.new_tokens,
            "Of each prompt's last tokens, how many the timed step takes", 1, 32768);
  add_count("--shared-tokens", settings.shared_tokens,
            "Of its first tokens, how many all prompts share", 0, 1 << 20);
  add_count("--repeats", settings.repeats, "Interleaved repeats of each measurement", 1, 1000);
  CLI::Option* seconds =
      app.add_option("--seconds", settings.seconds,
                     "The most time for the default run, --sweep or --hash, after loading")
          ->capture_default_str()
          ->check(CLI::Range(0.0, 1e6));
  CLI::Option* control =
      app.add_flag("--control", settings.control, "Compare greedy with itself, to see the noise");
  app.add_option("--temperature", settings.temperature, "Of nucleus sampling")
      ->capture_default_str()
      ->check(CLI::Range(1e-6, 1e6));
  app.add_option("--top-p", settings.top_p, "Of nucleus sampling")
      ->capture_default_str()
      ->check(CLI::Range(1e-6, 1.0));
  app.add_flag("--json", settings.json,
               "Print one JSON object; one a batch for --sweep and --hash");
  settings.engine.max_batch = 0;  // as the run needs
  console::add_engine_flags(app, settings.engine);

  CLI::Option_group* modes = app.add_option_group("Other measurements");
  modes->require_option(0, 1);
  modes->add_flag("--serving", settings.serving, "Requests of mixed lengths, at the largest batch");
  modes->add_flag("--constraints", settings.constraints, "A JSON schema and a regex, against none");
  modes->add_flag("--kernels", settings.kernels, "Steps, and each of their operations alone");
  modes->add_option("--operation", settings.operation, "Only time this operation of --kernels");
  modes->add_option("--once", settings.once, "Only run it, for a profiler");
  const CLI::Option* sweep =
      modes->add_flag("--sweep", settings.sweep, "Find the best CRIA_CUDA_TUNING for this GPU");
  const CLI::Option* hash =
      modes->add_flag("--hash", settings.hash, "Check that no launch setting changes a bit");
  modes->add_flag("--scheduler", settings.scheduler, "The host's share of a decode step")
      ->excludes(app.get_option("--model"))
      ->excludes(shape);
  CLI::Option* sampler = modes->add_flag("--sampler", settings.sampler, "The sampler alone")
                             ->excludes(app.get_option("--model"))
                             ->excludes(shape)
                             ->excludes(app.get_option("--dtype"));
  for (CLI::Option* mode : modes->get_options()) {
    if (mode == modes->get_help_ptr()) continue;
    control->excludes(mode);
    if (mode != sweep && mode != hash) seconds->excludes(mode);
  }
  app.get_option("--draft")->excludes(control)->excludes(seconds);
  const auto add_subset = [&](const char* name, std::vector<std::string>& values,
                              const char* help) {
    return app.add_option(name, values, help)->delimiter(',')->check(CLI::IsMember(values));
  };
  for (CLI::Option* option :
       {add_count("--iterations", settings.iterations, "Runs in one timing", 1, 1000),
        add_subset("--logits", settings.logits, "Kinds of logits; all by default"),
        add_subset("--methods", settings.methods, "Samplers; all by default")}) {
    option->needs(sampler)->group("Sampler");
  }
}

void run(int argc, const char* const* argv) {
  Settings settings;
  CLI::App app(
      "Compares greedy with nucleus throughput or, given --draft, speculative with plain decoding; "
      "or times another load or one part of the engine.",
      "cria-bench");
  add_flags(app, settings);
  console::check_numbers(app);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& asked) {
    app.exit(asked);
    return console::flush_output();
  }
  if (app.count("--new-tokens") + app.count("--shared-tokens") > 0 && !settings.kernels &&
      settings.operation.empty() && settings.once.empty()) {
    throw std::invalid_argument(
        "--new-tokens and --shared-tokens need --kernels, --operation or --once");
  }
  if (settings.new_tokens + settings.shared_tokens > settings.prompt_tokens) {
    throw std::invalid_argument("--new-tokens and --shared-tokens add up to over --prompt-tokens");
  }
  if (settings.hash && app.count("--prompt-tokens") == 0) {
    settings.prompt_tokens = kPromptTokensBeforeSecondChunk;
  }
  if (console::has_draft_model(settings.engine)) {
    settings.engine.draft = console::fetch_model({settings.engine.draft});
  }
  if (settings.constraints) return measure_constraints(settings);
  if (settings.serving) return measure_serving(settings);
  if (!settings.operation.empty()) return measure_operation(settings);
  if (!settings.once.empty()) return run_once(settings);
  if (settings.kernels) return measure_kernels(settings);
  if (settings.sweep) return sweep_tuning(settings);
  if (settings.hash) return compare_hashes(settings);
  if (settings.sampler) return measure_sampler(settings);
  if (settings.scheduler) return measure_scheduler(settings);
  if (!settings.engine.draft.empty()) return measure_drafts(settings);
  measure_throughput(settings);
}

}  // namespace
}  // namespace cria::bench

int main(int argc, char** argv) {
  try {
    cria::bench::run(argc, argv);
    return 0;
  } catch (const std::exception& error) {
    cria::console::report(error.what());
    return 1;
  }
}
