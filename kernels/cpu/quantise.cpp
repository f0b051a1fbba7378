// Below 8 bits, each group tries several grids of levels. It rounds its weights to each, refits the
// grid to those codes by least squares, and keeps the fit with the least error. A lane holds a
// group, so no sum crosses lanes and the width of a vector cannot change the result.

#include "kernels/cpu/quantise.h"

#include <limits>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/quantise.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {
namespace {

constexpr int kLargestGroup = 32;

/// As many groups as a vector has lanes.
struct Tile {
  float weights[kLargestGroup][kLanes];
  float importance[kLargestGroup][kLanes];
};

/// weight = scale * level + offset
struct Grid {
  Vector scale, offset;
};

struct Fit {
  Grid grid;
  Vector error;
};

/// A divisor that is next to nothing gives 0, so that a group of equal weights makes no NaN.
HWY_INLINE Vector divide(Vector dividend, Vector divisor) {
  return hn::IfThenElseZero(hn::Abs(divisor) > broadcast(1e-20F), dividend / divisor);
}

HWY_INLINE Vector nearest_level(const WeightFormat& format, Vector position) {
  const Vector highest = broadcast((1 << format.bits) - 1 - format.zero);
  return hn::Round(hn::Min(hn::Max(position, broadcast(-format.zero)), highest));
}

/// The sums are of residuals and not of weights, which would nearly cancel.
template <bool kHasOffset>
Fit refit(const WeightFormat& format, const Tile& tile, const Grid& grid) {
  const Vector inverse = divide(broadcast(1), grid.scale);
  // Weighted sums, of 1, of levels (l), of residuals (r) and of their products.
  Vector total = broadcast(0), l = total, r = total, ll = total, lr = total, rr = total;
  for (int i = 0; i < format.group; ++i) {
    const Vector weight = load(tile.weights[i]);
    const Vector importance = load(tile.importance[i]);
    const Vector position = (kHasOffset ? weight - grid.offset : weight) * inverse;
    const Vector level = nearest_level(format, position);
    const Vector residual = position - level;
    const Vector weighted_level = importance * level;
    const Vector weighted_residual = importance * residual;
    ll += weighted_level * level;
    lr += weighted_level * residual;
    rr += weighted_residual * residual;
    if constexpr (kHasOffset) total += importance, l += weighted_level, r += weighted_residual;
  }
  const Vector mean_level = divide(l, total);
  const Vector mean_residual = divide(r, total);
  const Vector covariance = lr - mean_level * r;
  // Codes that are all equal have no slope, whatever rounding leaves of their variance.
  const Vector slope =
      covariance / hn::Max(ll - mean_level * l, ll * broadcast(1e-3F) + broadcast(1e-9F));
  return {{grid.scale + grid.scale * slope,
           grid.offset + grid.scale * (mean_residual - slope * mean_level)},
          grid.scale * grid.scale * (rr - mean_residual * r - slope * covariance)};
}

HWY_INLINE void keep_better(const Fit& other, Fit& best) {
  const auto better = other.error < best.error;
  best = {{hn::IfThenElse(better, other.grid.scale, best.grid.scale),
           hn::IfThenElse(better, other.grid.offset, best.grid.offset)},
          hn::IfThenElse(better, other.error, best.error)};
}

Grid search(const WeightFormat& format, const Tile& tile) {
  Vector low = load(tile.weights[0]);
  Vector high = low;
  for (int i = 1; i < format.group; ++i) {
    low = hn::Min(low, load(tile.weights[i]));
    high = hn::Max(high, load(tile.weights[i]));
  }
  const Vector none = broadcast(0);
  Fit best{{none, none}, broadcast(std::numeric_limits<float>::infinity())};
  if (format.shift == WeightFormat::Shift::none) {
    // There is one more level below zero than above, so the largest weight goes to that side.
    const Vector largest = hn::IfThenElse(high > hn::Neg(low), high, low);
    const float stride = format.bits == 6 ? 0.35F : 0.22F;
    for (int i = 0; i < 16; ++i) {
      const float position = format.zero + 0.7F - stride * i;
      keep_better(refit<false>(format, tile, {largest / broadcast(-position), none}), best);
    }
    return best.grid;
  }
  // How far the least and the greatest weight lie beyond the grid's ends, in levels.
  constexpr float kOverhangs[] = {-0.3F, 0, 0.3F, 0.6F};
  for (const float below : kOverhangs) {
    for (const float above : kOverhangs) {
      const Vector scale = (high - low) / broadcast((1 << format.bits) - 1 + below + above);
      keep_better(refit<true>(format, tile, {scale, low + scale * broadcast(below)}), best);
    }
  }
  keep_better(refit<true>(format, tile, best.grid), best);
  return best.grid;
}

}  // namespace

void fit_groups(const WeightFormat& format, const float* weights, const float* importance,
                int groups, float* scales, float* offsets) {
  Tile tile{};
  for (int first = 0; first < groups; first += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) {
      const int start = std::min(first + lane, groups - 1) * format.group;
      for (int i = 0; i < format.group; ++i) {
        tile.weights[i][lane] = weights[start + i];
        tile.importance[i][lane] = importance[start + i];
      }
    }
    const Grid grid = search(format, tile);
    store_some(grid.scale, scales + first, groups - first);
    store_some(grid.offset, offsets + first, groups - first);
  }
}

void round_groups(const WeightFormat& format, const float* weights, int groups, const float* scales,
                  const float* offsets, uint8_t* codes) {
  const hn::Rebind<uint8_t, Floats> bytes;
  for (int group = 0; group < groups; ++group) {
    const Vector inverse = divide(broadcast(1), broadcast(scales[group]));
    for (int i = group * format.group; i < (group + 1) * format.group; i += kLanes) {
      const Vector position = (load(weights + i) - broadcast(offsets[group])) * inverse;
      const Vector code = nearest_level(format, position) + broadcast(format.zero);
      hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(code)), bytes, codes + i);
    }
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(fit_groups);
HWY_EXPORT(round_groups);

namespace {

float largest_magnitude(std::span<const float> values) {
  float largest = 0;
  for (const float value : values) largest = std::max(largest, std::fabs(value));
  return largest;
}

/// Spells each of `values` as its superblock's f16 times a factor, and rounds it to that product.
void nest(std::span<float> values, std::span<float> outer, std::span<int8_t> factors) {
  const size_t count = values.size() / outer.size();
  for (size_t block = 0; block < outer.size(); ++block) {
    const size_t first = block * count;
    const float largest = largest_magnitude(values.subspan(first, count));
    // The next f16 up, so that no factor overflows and nothing is divided by 0.
    outer[block] = widen_f16(narrow_f16(largest / INT8_MAX) + 1);
    for (size_t i = first; i < first + count; ++i) {
      factors[i] = static_cast<int8_t>(std::lround(values[i] / outer[block]));
      values[i] = outer[block] * static_cast<float>(factors[i]);
    }
  }
}

/// llama.cpp's rule, to the bit: a group's largest weight is 127 levels, and halves round away from
/// 0.
void round_to_q8_0(const WeightFormat& format, std::span<const float> weights, QuantisedRow& row) {
  for (size_t first = 0; first < weights.size(); first += format.group) {
    const std::span<const float> group = weights.subspan(first, format.group);
    const float scale = largest_magnitude(group) / INT8_MAX;
    const float inverse = std::isnormal(scale) ? 1 / scale : 0;
    row.scales[first / format.group] = widen_f16(narrow_f16(scale));
    uint8_t* codes = &row.codes[first];
    for (const float weight : group) {
      // As std::lround does, but without a call or a branch.
      const int halves = static_cast<int>(2 * (weight * inverse));
      *codes++ = static_cast<uint8_t>(halves - halves / 2 + format.zero);
    }
  }
}

}  // namespace

void quantise_row(const WeightFormat& format, std::span<const float> weights,
                  std::span<const float> importance, QuantisedRow& row) {
  if (format.bits == 8) return round_to_q8_0(format, weights, row);
  const int groups = format.groups(static_cast<int>(weights.size()));
  std::vector<float> scales(groups);
  std::vector<float> offsets(groups);
  HWY_DYNAMIC_DISPATCH(fit_groups)
  (format, weights.data(), importance.data(), groups, scales.data(), offsets.data());
  if (format.nested()) {
    nest(scales, row.scales, row.scale_factors);
    if (!row.offsets.empty()) nest(offsets, row.offsets, row.offset_factors);
  } else {
    for (float& scale : scales) scale = widen_f16(narrow_f16(scale));
    row.scales = scales;
  }
  HWY_DYNAMIC_DISPATCH(round_groups)
  (format, weights.data(), groups, scales.data(), offsets.data(), row.codes.data());
}

}  // namespace cria::cpu
#endif
