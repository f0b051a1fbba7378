#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cria::cuda {

/// How kernels are launched. None changes a result's bits, except that `own_tokens` decides when
/// cuBLAS is used. A k-tile is 64 columns of weights, and a stage is shared memory for one k-tile.
struct Tuning {
  int dependent_launch = 1;  ///< Whether a kernel may start before the previous one ends.
  int own_tokens = 64;       ///< With more, cuBLAS multiplies, if in use; see `most_own_tokens`.
  int narrow_tokens = 8;     ///< The most for the narrow matmul; up to 4 if weights are quantised.
  int norm_tokens = 4;       ///< The most tokens that the narrow matmul normalises itself.
  int norm_adds = 1;         ///< Whether a norm adds up the splits of the split-k matmul before it.
  int narrow_stages = 4;
  int wide_tokens = 64;  ///< Tokens that one block of the wide matmul takes.
  int wide_stages = 4;
  int even_blocks = 1;         ///< Whether its blocks take fewer rows, so as to fill the last wave.
  int lead_k_tiles = 1000;     ///< The next kernel may start when a matmul has this many left.
  int prefetch_k_tiles = 0;    ///< Prefetched to L2 by a matmul while the previous kernel runs.
  int attention_prefetch = 0;  ///< Whether attention prefetches its first keys likewise.
  int attention_blocks = 4;    ///< Of attention on a multiprocessor, if they fit.
  /// The percentage of the L1 cache that every kernel asks to have as shared memory; -1 leaves each
  /// to the driver. Kernels that differ in it cannot share a multiprocessor.
  int carveout = 100;

  /// For cuBLAS, quantised weights must first be expanded, which takes about as long as multiplying
  /// them by 200 tokens.
  [[nodiscard]] int most_own_tokens(bool quantised) const {
    return (quantised ? 4 : 1) * own_tokens;
  }

  /// Applies "name=value,...". Throws std::invalid_argument, naming the entry at fault.
  void set(std::string_view settings);
  /// Every setting, in the form that `set` takes.
  [[nodiscard]] std::string to_string() const;
};

/// One setting, as CRIA_CUDA_TUNING names it.
struct Knob {
  using Field = int Tuning::*;

  std::string_view name;
  Field field;
  std::vector<int> values;  ///< All that it accepts.
};

std::vector<Knob> tuning_knobs();

}  // namespace cria::cuda
