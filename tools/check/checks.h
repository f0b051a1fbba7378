#pragma once

// What the checks share. Each has a file of its own, and a line in run.cpp.

#include <fmt/format.h>

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "engine/backend/backend.h"
#include "tools/bench/model_shape.h"
#include "tools/check/check.h"

namespace cria::check {

using Facts = std::vector<std::pair<std::string, std::string>>;

struct Context {
  Options options;  ///< Its device is the one that was opened: "cpu", "cuda:N" or a list.
  const Listener& listener;
  Facts device_facts;  ///< Those already told.

  [[nodiscard]] bool on_cpu() const { return options.engine.device == "cpu"; }

  /// On the device that is being checked. Sets the options' threads, and a token limit if it is 0.
  [[nodiscard]] std::unique_ptr<Backend> open(const Checkpoint& checkpoint,
                                              BackendOptions settings) const;
};

struct Check {
  std::string name;
  std::function<Finding(const Context&)> run;  ///< Fails by throwing.
  bool needs_gpu = false;
  bool takes_several_gpus = false;  ///< Otherwise it runs on the first of a list.
};

template <class... Values>
void require(bool holds, fmt::format_string<Values...> complaint, Values&&... values) {
  if (!holds) throw std::runtime_error(fmt::format(complaint, std::forward<Values>(values)...));
}

/// A Llama of one layer, in which no size is a multiple of any tile.
inline bench::ModelShape small_shape() {
  return {.vocab_size = 301,
          .hidden_size = 72,
          .intermediate_size = 88,
          .layers = 1,
          .attention = {3, 1, 64},
          .max_context = 512};
}

/// Launches a step that has one page table a sequence, with its masks if it has any, and waits for
/// it.
StepResult run_step(Backend& backend, const Step& step);

/// The details and notices of a back end.
Facts facts_of(const BackendInfo& info);

std::vector<Check> logits_checks();
std::vector<Check> attention_checks();
Finding check_pooling(const Context& context);
Finding check_sampler(const Context& context);
std::vector<Check> frequency_checks();
Finding check_repeats(const Context& context);
Finding check_offload(const Context& context);
Finding check_split(const Context& context);
Finding check_model(const Context& context);
Finding check_speed(const Context& context);

}  // namespace cria::check
