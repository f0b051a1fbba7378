#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/checkpoint/config_values.h"

namespace cria {
namespace {

void read_yarn(const JsonView& config, int max_context, Rope& rope) {
  // As in transformers, a 0 counts as absent.
  const auto read = [&](const char* key, double fallback) {
    return config.find<double>(key).value_or(0) == 0 ? fallback : read_positive(config, key);
  };
  if (rope.theta <= 1)
    config.fail(fmt::format("yarn needs rope_theta above 1, got {}", rope.theta));
  rope.factor = read_positive(config, "factor", 1.0 * max_context / rope.original_context);
  rope.fast_turns = read("beta_fast", rope.fast_turns);
  rope.slow_turns = read("beta_slow", rope.slow_turns);
  rope.whole_dimensions = config.find<bool>("truncate").value_or(true);

  const auto gain = [&](double weight) {
    return 1 + 0.1 * weight * std::log(std::max(rope.factor, 1.0));
  };
  const double above = read("mscale", 0);
  const double below = read("mscale_all_dim", 0);
  rope.attention_factor = read_positive(
      config, "attention_factor", above > 0 && below > 0 ? gain(above) / gain(below) : gain(1));
}

void refuse_partial_rotation(const JsonView& config) {
  if (config.find<double>("partial_rotary_factor").value_or(1) != 1) {
    config.fail_unsupported("partial_rotary_factor is not supported");
  }
}

/// One for each pair of a head's dimensions.
std::vector<double> read_divisors(const JsonView& list, int head_dim) {
  auto divisors = list.as<std::vector<double>>();
  if (std::ranges::any_of(divisors, [](double divisor) { return divisor < 1e-6; })) {
    list.reject("must hold positive numbers");
  }
  if (std::ssize(divisors) != head_dim / 2) {
    list.reject("must have a number for each pair of a head's dimensions");
  }
  return divisors;
}

/// Once a sequence outgrows the original context, transformers changes to the long factors.
Positions read_longrope(const JsonView& config, int stated_context, int head_dim, Rope rope) {
  const int original = rope.original_context;
  rope.divisors = read_divisors(config.at("short_factor"), head_dim);
  const double factor = read_positive(config, "factor", 1.0 * stated_context / original);
  const double gain = factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(original)) : 1;
  rope.attention_factor = read_positive(config, "attention_factor", gain);
  const bool changes = read_divisors(config.at("long_factor"), head_dim) != rope.divisors;
  return {rope, changes ? std::min(original, stated_context) : stated_context};
}

}  // namespace

// A position must turn by the same angles however long its sequence grows. Otherwise a cached key
// would depend on how its prompt was cut into steps, and could serve no other request. So where
// transformers starts to change the frequencies, the context ends.
Positions read_positions(const JsonView& config, int stated_context, int head_dim) {
  Rope rope;
  rope.theta = read_positive(config, "rope_theta", rope.theta);
  // Only a GGUF file has this key.
  if (const auto list = config.find("rope_freqs")) rope.divisors = read_divisors(*list, head_dim);
  refuse_partial_rotation(config);
  std::optional<JsonView> nested = config.find("rope_scaling");
  if (!nested || nested->text() == "{}" || nested->text() == "false")
    nested = config.find("rope_parameters");
  if (!nested) return {rope, stated_context};

  refuse_partial_rotation(*nested);
  if (nested->find(kFullLayer) || nested->find(kSlidingLayer)) {
    nested->fail_unsupported("RoPE parameters for each type of layer are not supported");
  }
  rope.theta = read_positive(*nested, "rope_theta", rope.theta);
  const std::string kind = nested->find<std::string>("rope_type")
                               .value_or(nested->find<std::string>("type").value_or("default"));
  // "dynamic" scales nothing within the stated context.
  if (kind == "default" || kind == "dynamic") return {rope, stated_context};
  if (kind == "linear") {
    rope.scaling = Rope::Scaling::linear;
    rope.factor = read_positive(*nested, "factor");
    return {rope, stated_context};
  }
  constexpr const char* kOriginal = "original_max_position_embeddings";
  rope.original_context = read_size(config, kOriginal, kMaxContext,
                                    read_size(*nested, kOriginal, kMaxContext, stated_context));
  if (kind == "llama3") {
    rope.scaling = Rope::Scaling::llama3;
    rope.factor = read_positive(*nested, "factor");
    rope.low_frequency_factor = read_positive(*nested, "low_freq_factor");
    rope.high_frequency_factor = read_positive(*nested, "high_freq_factor");
    return {rope, stated_context};
  }
  if (kind == "yarn") {
    rope.scaling = Rope::Scaling::yarn;
    read_yarn(*nested, stated_context, rope);
    // People turn yarn on to get a longer context, and leave max_position_embeddings as it was.
    const double stretched = std::round(rope.original_context * rope.factor);
    return {rope, static_cast<int>(std::clamp<double>(stretched, stated_context, kMaxContext))};
  }
  if (kind == "longrope") return read_longrope(*nested, stated_context, head_dim, rope);
  nested->fail_unsupported(fmt::format(
      "RoPE scaling {} is not supported, only linear, dynamic, llama3, yarn and longrope",
      quote(kind)));
}

}  // namespace cria
