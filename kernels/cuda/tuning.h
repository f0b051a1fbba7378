#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cria::cuda {

/// How kernels are launched. None changes a result's bits, except that `own_tokens` decides when
/// cuBLAS is used. A step is 64 columns of a tile's weights.
struct Tuning {
  int dependent_launch = 1;  ///< Whether a kernel may start before the last ends, where it can.
  int own_tokens = 64;       ///< The most for our matmul, unless it has to take them all.
  int narrow_tokens = 8;     ///< The most for its narrow kernel.
  int norm_tokens = 4;       ///< The most that the narrow kernel normalises itself.
  int norm_adds = 1;         ///< Whether a norm adds up the sums of the split matmul before it.
  int narrow_stages = 4;
  int wide_tokens = 64;  ///< In a tile of the wide kernel.
  int wide_stages = 4;
  int even_blocks = 1;         ///< Whether it takes fewer rows a block to fill the last wave.
  int lead_steps = 1000;       ///< How long before a matmul's end the next kernel may start.
  int prefetch_steps = 0;      ///< Asked of the L2 cache before the previous kernel has ended.
  int attention_prefetch = 0;  ///< Whether a block's first chunk is, too.
  int attention_blocks = 4;    ///< On a multiprocessor, if they fit.
  /// The percentage of the L1 cache that every kernel asks to have as shared memory; -1 leaves each
  /// to the driver. Kernels that differ in it cannot share a multiprocessor.
  int carveout = 100;

  /// Applies "name=value,...". Throws std::invalid_argument, naming the entry at fault.
  void set(std::string_view settings);
  /// Every setting, in the form that `set` takes.
  [[nodiscard]] std::string to_string() const;
};

struct Knob {
  using Field = int Tuning::*;

  std::string_view name;
  Field field;
  std::vector<int> values;  ///< All that it accepts.
};

std::vector<Knob> tuning_knobs();

}  // namespace cria::cuda
