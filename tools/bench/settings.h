#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "cria/hub.h"
#include "cria/options.h"
#include "tools/console/named_model.h"

namespace cria::bench {

struct Settings {
  console::NamedModel model{std::string(hub::kDefaultModel)};
  std::string shape;
  std::string format;       ///< Of the shape's matrices; empty is bf16.
  int layers = 0;           ///< Of the shape; 0 is all.
  int vocab_size = 128256;  ///< Of the shape, or of the sampler's rows.
  EngineOptions engine;
  std::vector<int> batches = {1, 8, 64};
  int tokens = 128;
  int prompt_tokens = 32;
  int new_tokens = 1;     ///< That each sequence brings to a step whose operations are timed.
  int shared_tokens = 0;  ///< That those sequences all start with.
  int repeats = 5;
  double seconds = 100;  ///< For all batch sizes together, after loading.
  bool control = false;  ///< Greedy takes the place of nucleus sampling.
  double temperature = 0.6;
  double top_p = 0.9;
  bool json = false;

  bool scheduler = false;
  bool kernels = false;
  bool sweep = false;
  bool hash = false;
  bool serving = false;
  bool constraints = false;
  // Each is an operation's name.
  std::string once;
  std::string operation;
  bool sampler = false;

  int iterations = 20;
  std::vector<std::string> logits = {"peaked", "flat"};
  std::vector<std::string> methods = {"greedy", "select", "full_sort", "on_host"};
};

/// Greedy against nucleus decoding.
void measure_throughput(const Settings& settings);

/// Speculative against plain decoding, on loads from easy to guess to hopeless.
void measure_drafts(const Settings& settings);

/// Constrained against free decoding.
void measure_constraints(const Settings& settings);

/// Requests of mixed lengths that come and go, so that prompts share steps with decoding.
void measure_serving(const Settings& settings);

/// Whole steps and each of their operations, as shares of what the device can do.
void measure_kernels(const Settings& settings);

/// The time of one operation, or of the whole step, for each batch size.
void measure_operation(const Settings& settings);

/// Runs one operation of one decode step and no more, for a profiler or a simulator to count.
void run_once(const Settings& settings);

/// Finds the fastest launch settings of the CUDA kernels for each batch size.
void sweep_tuning(const Settings& settings);

/// Throws if any launch setting, or a mere repeat, changes a bit of a seeded run.
void compare_hashes(const Settings& settings);

/// The sampler alone, beside the other ways to do its work.
void measure_sampler(const Settings& settings);

/// The host's time for a decode step, with no device.
void measure_scheduler(const Settings& settings);

}  // namespace cria::bench
