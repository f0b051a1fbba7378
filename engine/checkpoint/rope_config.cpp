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

/// Only a GGUF file has this key.
std::vector<double> read_divisors(const JsonView& config) {
  auto divisors = config.find<std::vector<double>>("rope_freqs").value_or(std::vector<double>());
  if (std::ranges::any_of(divisors, [](double divisor) { return divisor < 1e-6; })) {
    config.fail("rope_freqs must hold positive numbers");
  }
  return divisors;
}

}  // namespace

Rope read_rope(const JsonView& config, int max_context) {
  Rope rope;
  rope.theta = read_positive(config, "rope_theta", rope.theta);
  rope.divisors = read_divisors(config);
  refuse_partial_rotation(config);
  std::optional<JsonView> nested = config.find("rope_scaling");
  if (!nested || nested->members().empty()) nested = config.find("rope_parameters");
  if (!nested) return rope;

  refuse_partial_rotation(*nested);
  if (nested->find(kFullLayer) || nested->find(kSlidingLayer)) {
    nested->fail_unsupported("RoPE parameters for each type of layer are not supported");
  }
  rope.theta = read_positive(*nested, "rope_theta", rope.theta);
  const std::string kind = nested->find<std::string>("rope_type")
                               .value_or(nested->find<std::string>("type").value_or("default"));
  const auto read_original_context = [&] {
    const std::string key = "original_max_position_embeddings";
    return read_size(config, key, kMaxContext, read_size(*nested, key, kMaxContext, max_context));
  };
  if (kind == "linear") {
    rope.scaling = Rope::Scaling::linear;
    rope.factor = read_positive(*nested, "factor");
  } else if (kind == "llama3") {
    rope.scaling = Rope::Scaling::llama3;
    rope.original_context = read_original_context();
    rope.factor = read_positive(*nested, "factor");
    rope.low_frequency_factor = read_positive(*nested, "low_freq_factor");
    rope.high_frequency_factor = read_positive(*nested, "high_freq_factor");
  } else if (kind == "yarn") {
    rope.scaling = Rope::Scaling::yarn;
    rope.original_context = read_original_context();
    read_yarn(*nested, max_context, rope);
  } else if (kind != "default") {
    nested->fail_unsupported(
        fmt::format("RoPE scaling {} is not supported, only linear, llama3 and yarn", quote(kind)));
  }
  return rope;
}

}  // namespace cria
