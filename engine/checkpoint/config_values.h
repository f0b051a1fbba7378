#pragma once

// Checked readers for the keys of config.json. Each throws an `Error` that names the key. With no
// `fallback`, the key is required.

#include <functional>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/json.h"
#include "engine/model/rope.h"
#include "kernels/shapes.h"

namespace cria {

// Far above any real model, and low enough that products of two sizes cannot overflow.
inline constexpr int kMaxContext = 1 << 24;
inline constexpr int kMaxWidth = 1 << 18;
inline constexpr int kMaxLayers = 1024;
inline constexpr int kMaxHeads = 1024;

// The values of layer_types.
inline constexpr const char* kFullLayer = "full_attention";
inline constexpr const char* kSlidingLayer = "sliding_attention";

/// From 1 to `most`.
int read_size(const JsonView& config, std::string_view key, int most,
              std::optional<int> fallback = std::nullopt);

/// For a `fallback` that is given as 0 where there is none.
inline std::optional<int> unless_zero(int size) {
  return size > 0 ? std::optional(size) : std::nullopt;
}

/// From 0, which is its default, to `most`.
int read_count(const JsonView& config, std::string_view key, int most);

/// A number of positions. One above `kMaxContext`, which is how some write "no limit", is cut to
/// it.
int read_length(const JsonView& config, std::string_view key, int fallback);

/// The width of a matrix, which the kernels need to be a multiple of 8.
int read_width(const JsonView& config, std::string_view key,
               std::optional<int> fallback = std::nullopt);

int read_vocab_size(const JsonView& config, std::optional<int> fallback = std::nullopt);

/// Above 0, and within the range of a float.
double read_positive(const JsonView& config, std::string_view key,
                     std::optional<double> fallback = std::nullopt);

/// False if it is absent.
bool read_switch(const JsonView& config, std::string_view key);

/// Refuses each of these switches unless it is absent or has the value beside it.
void require_switches(const JsonView& config,
                      std::initializer_list<std::pair<const char*, bool>> switches);

/// Refuses heads that the kernels cannot run.
void check_heads(const JsonView& config, const HeadShape& shape);

/// sliding_window, or 0 if that is null.
int read_window(const JsonView& config, int fallback);

/// Each layer's `Attention::window`, from sliding_window and layer_types. Without layer_types, the
/// layers from `first_sliding` on have the window, if it is `enabled`.
std::vector<int> read_windows(const JsonView& config, int layers, bool enabled, int first_sliding);
/// Without layer_types, `slides` says which layers have the `window`.
std::vector<int> read_windows(const JsonView& config, int layers, int window,
                              const std::function<bool(int layer)>& slides);

/// How a family's configuration class reads RoPE's keys.
struct RopeStyle {
  enum class LayerType { any, full, sliding };

  double theta = 10000;
  int original_context = 0;  ///< If above 0, only a key at the top level overrides it.
  bool may_be_partial = false;
  /// Where the settings name no type, RoPE is "proportional" with this share, unless that is 1.
  double turned_share = 1;
  bool yarn_is_longrope = false;  ///< And "su" too.
  /// Which to read, in a family whose types of layer have settings of their own.
  LayerType layer_type = LayerType::any;
};

struct Positions {
  Rope rope;
  int max_context = 0;   ///< As far as `rope` holds.
  int long_context = 0;  ///< As far as it holds with its `long_divisors`, if it has any.
};

/// The object in rope_scaling, or else in rope_parameters.
std::optional<JsonView> find_rope_settings(const JsonView& config);

/// `stated_context` is max_position_embeddings. transformers 4 writes rope_theta beside
/// rope_scaling; transformers 5 has rope_parameters.
Positions read_positions(const JsonView& config, int stated_context, int head_dim,
                         const RopeStyle& style);

}  // namespace cria
