#include "engine/checkpoint/config_values.h"

#include <fmt/format.h>

#include <limits>
#include <string>

#include "kernels/sampling.h"

namespace cria {

int read_size(const JsonView& config, std::string_view key, int most, std::optional<int> fallback) {
  const int value = fallback ? config.find<int>(key).value_or(*fallback) : config.require<int>(key);
  if (value < 1 || value > most) {
    config.fail(fmt::format("{} must be from 1 to {}, got {}", key, most, value));
  }
  return value;
}

int read_count(const JsonView& config, std::string_view key, int most) {
  const int value = config.find<int>(key).value_or(0);
  if (value < 0 || value > most) {
    config.fail(fmt::format("{} must be from 0 to {}, got {}", key, most, value));
  }
  return value;
}

int read_length(const JsonView& config, std::string_view key, int fallback) {
  if (config.find<double>(key) > kMaxContext) return kMaxContext;
  return read_size(config, key, kMaxContext, fallback);
}

int read_width(const JsonView& config, std::string_view key, std::optional<int> fallback) {
  const int width = read_size(config, key, kMaxWidth, fallback);
  // Kernels load 16 bytes of a row at a time.
  if (width % 8 != 0) {
    config.fail_unsupported(fmt::format("{} must be a multiple of 8, got {}", key, width));
  }
  return width;
}

int read_vocab_size(const JsonView& config, std::optional<int> fallback) {
  return read_size(config, "vocab_size", kMaxVocabulary, fallback);
}

double read_positive(const JsonView& config, std::string_view key, std::optional<double> fallback) {
  const double value =
      fallback ? config.find<double>(key).value_or(*fallback) : config.require<double>(key);
  if (value <= 0) config.fail(fmt::format("{} must be above 0, got {}", key, value));
  if (value < std::numeric_limits<float>::min() || value > std::numeric_limits<float>::max()) {
    config.fail(fmt::format("{} ({}) is outside the range of a 32-bit float", key, value));
  }
  return value;
}

bool read_switch(const JsonView& config, std::string_view key) {
  return config.find<bool>(key).value_or(false);
}

void require_switches(const JsonView& config,
                      std::initializer_list<std::pair<const char*, bool>> switches) {
  for (const auto& [key, built] : switches) {
    if (config.find<bool>(key).value_or(built) == built) continue;
    config.fail_unsupported(fmt::format("{} {} is not supported", key, !built));
  }
}

void check_heads(const JsonView& config, const HeadShape& shape) {
  if (shape.heads % shape.kv_heads != 0) {
    config.fail(
        fmt::format("num_attention_heads ({}) is not a multiple of num_key_value_heads ({})",
                    shape.heads, shape.kv_heads));
  }
  if (shape.head_dim <= 0 || shape.head_dim % kHeadDimStep != 0 || shape.head_dim > kMaxHeadDim) {
    config.fail_unsupported(
        fmt::format("head size {} is not supported, only multiples of {} up to {}", shape.head_dim,
                    kHeadDimStep, kMaxHeadDim));
  }
}

int read_window(const JsonView& config, int fallback) {
  if (config.find("sliding_window")) return read_length(config, "sliding_window", fallback);
  return config.find_including_null("sliding_window") ? 0 : fallback;
}

std::vector<int> read_windows(const JsonView& config, int layers, bool enabled, int first_sliding) {
  return read_windows(config, layers, enabled ? read_window(config, 4096) : 0,
                      [&](int layer) { return layer >= first_sliding; });
}

std::vector<int> read_windows(const JsonView& config, int layers, int window,
                              const std::function<bool(int layer)>& slides) {
  const auto types = config.find<std::vector<std::string>>("layer_types");
  if (types && std::ssize(*types) != layers) {
    config.fail(fmt::format("layer_types has {} entries for {} layers", types->size(), layers));
  }
  std::vector<int> windows(layers);
  for (int layer = 0; layer < layers; ++layer) {
    if (!types) {
      if (slides(layer)) windows[layer] = window;
    } else if ((*types)[layer] == kSlidingLayer) {
      if (window == 0) {
        config.fail("layer_types has sliding_attention, but the window is turned off");
      }
      windows[layer] = window;
    } else if ((*types)[layer] != kFullLayer) {
      config.fail_unsupported(fmt::format("layer type {} is not supported, only {} and {}",
                                          quote((*types)[layer]), kFullLayer, kSlidingLayer));
    }
  }
  return windows;
}

}  // namespace cria
