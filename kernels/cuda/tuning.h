#pragma once

#include <string_view>
#include <vector>

namespace cria::cuda {

/// How kernels are launched. The defaults are the best found on an H100. None changes a result's
/// bits, except that `own_tokens` decides when cuBLAS is used.
struct Tuning {
  int narrow_tokens = 8;
  int narrow_stages = 4;
  int norm_tokens = 4;
  int wide_tokens = 64;
  int wide_stages = 4;
  int own_tokens = 64;
  int lead_steps = 1000;
  int prefetch_steps = 0;
  int output_prefetch_steps = 0;
  int attention_blocks = 4;
  int attention_prefetch = 0;
  int early_norm = 0;
  int load_mode = 0;
  int even_blocks = 1;

  /// Applies "name=value,...". Throws std::invalid_argument, naming the entry at fault.
  void set(std::string_view settings);
};

struct Knob {
  using Field = int Tuning::*;

  std::string_view name;
  Field field;
  std::vector<int> values;  ///< All that it accepts.
};

std::vector<Knob> tuning_knobs();

}  // namespace cria::cuda
