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

/// For `Rope::dimensions`, which stays as it is if the key is absent.
void read_partial_rotation(const JsonView& config, int head_dim, const RopeStyle& style,
                           Rope& rope) {
  const std::optional<double> share = config.find<double>("partial_rotary_factor");
  if (!share) return;
  if (*share != 1 && !style.may_be_partial) {
    config.fail_unsupported("partial_rotary_factor is not supported for this model_type");
  }
  const int dimensions = *share > 0 && *share <= 1 ? static_cast<int>(*share * head_dim) : 0;
  if (dimensions == 0 || dimensions % 2 != 0) {
    config.fail(fmt::format(
        "partial_rotary_factor ({}) must give an even number of a head's dimensions", *share));
  }
  rope.dimensions = dimensions == head_dim ? 0 : dimensions;
}

/// What rope_parameters has for one type of layer.
std::optional<JsonView> parameters_for(const JsonView& config, RopeStyle::LayerType type) {
  const std::optional<JsonView> all = config.find("rope_parameters");
  if (!all || type == RopeStyle::LayerType::any) return std::nullopt;
  return all->find(type == RopeStyle::LayerType::sliding ? kSlidingLayer : kFullLayer);
}

/// Where types of layer differ, a rope_scaling is for the full ones alone.
std::optional<JsonView> scaling_for(const JsonView& config, RopeStyle::LayerType type) {
  const std::optional<JsonView> shared = find_rope_settings(config);
  const bool is_by_type = shared && (shared->find(kFullLayer) || shared->find(kSlidingLayer));
  if (is_by_type && type == RopeStyle::LayerType::any) {
    shared->fail_unsupported("RoPE parameters for each type of layer are not supported");
  }
  return is_by_type || type == RopeStyle::LayerType::sliding ? parameters_for(config, type)
                                                             : shared;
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

/// Only the first pairs turn, at the frequencies that they have in a whole head.
Rope proportional(Rope rope, double share, int head_dim) {
  rope.divisors.assign(static_cast<size_t>(share * head_dim / 2), 1);
  rope.divisors.resize(head_dim / 2, INFINITY);
  return rope;
}

/// Once a sequence outgrows the original context, transformers changes to the long factors.
Positions read_longrope(const JsonView& config, int stated_context, int head_dim, Rope rope) {
  const int turned = rope.dimensions > 0 ? rope.dimensions : head_dim;
  const int original = rope.original_context;
  rope.divisors = read_divisors(config.at("short_factor"), turned);
  const double factor = read_positive(config, "factor", 1.0 * stated_context / original);
  const double gain = factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(original)) : 1;
  rope.attention_factor = read_positive(config, "attention_factor", gain);
  rope.long_divisors = read_divisors(config.at("long_factor"), turned);
  const bool changes = rope.long_divisors != rope.divisors;
  return {rope, changes ? std::min(original, stated_context) : stated_context, stated_context};
}

}  // namespace

std::optional<JsonView> find_rope_settings(const JsonView& config) {
  const std::optional<JsonView> older = config.find("rope_scaling");
  const bool is_set = older && older->text() != "{}" && older->text() != "false";
  return is_set ? older : config.find("rope_parameters");
}

// A position must turn by the same angles however long its sequence grows. Otherwise a cached key
// would depend on how its prompt was cut into steps, and could serve no other request. So where
// transformers starts to change the frequencies, the context ends.
Positions read_positions(const JsonView& config, int stated_context, int head_dim,
                         const RopeStyle& style) {
  Rope rope;
  const bool is_local = style.layer_type == RopeStyle::LayerType::sliding;
  rope.theta = read_positive(config, is_local ? "rope_local_base_freq" : "rope_theta", style.theta);
  if (const std::optional<JsonView> own = parameters_for(config, style.layer_type)) {
    rope.theta = read_positive(*own, "rope_theta", rope.theta);
  }
  // Only a GGUF file has this key.
  if (const auto list = config.find("rope_freqs"); list && !is_local) {
    rope.divisors = read_divisors(*list, head_dim);
  }
  read_partial_rotation(config, head_dim, style, rope);
  const std::optional<JsonView> nested = scaling_for(config, style.layer_type);
  if (!nested) {
    const bool turns_all = style.turned_share == 1 || !rope.divisors.empty();
    return {turns_all ? rope : proportional(rope, style.turned_share, head_dim), stated_context};
  }

  rope.theta = read_positive(*nested, "rope_theta", rope.theta);
  const std::string kind = nested->find<std::string>("rope_type")
                               .value_or(nested->find<std::string>("type").value_or("default"));
  if (kind == "proportional") {
    const double share = read_positive(*nested, "partial_rotary_factor", 1);
    if (share > 1) nested->fail(fmt::format("partial_rotary_factor ({}) is above 1", share));
    rope.scaling = Rope::Scaling::linear;
    rope.factor = read_positive(*nested, "factor", 1);
    return {proportional(rope, share, head_dim), stated_context};
  }
  read_partial_rotation(*nested, head_dim, style, rope);
  // "dynamic" scales nothing within the stated context.
  if (kind == "default" || kind == "dynamic") return {rope, stated_context};
  if (kind == "linear") {
    rope.scaling = Rope::Scaling::linear;
    rope.factor = read_positive(*nested, "factor");
    return {rope, stated_context};
  }
  constexpr const char* kOriginal = "original_max_position_embeddings";
  const int usual_original = style.original_context > 0
                                 ? style.original_context
                                 : read_size(*nested, kOriginal, kMaxContext, stated_context);
  rope.original_context = read_size(config, kOriginal, kMaxContext, usual_original);
  if (kind == "longrope" || (style.yarn_is_longrope && (kind == "yarn" || kind == "su"))) {
    return read_longrope(*nested, stated_context, head_dim, rope);
  }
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
  nested->fail_unsupported(
      fmt::format("RoPE scaling {} is not supported, only linear, dynamic, llama3, yarn, longrope "
                  "and proportional",
                  quote(kind)));
}

}  // namespace cria
