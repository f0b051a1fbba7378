#pragma once

#include <string_view>

#include "engine/backend/backend.h"

namespace cria::bench {

/// The best that a device does at the simplest work, measured now.
struct Ceilings {
  double bytes_per_second = 0;
  double flops_per_second = 0;
};

/// A large copy, counting bytes read and written, and a large cuBLAS matmul on random bf16.
Ceilings measure_cuda_ceilings(int ordinal);

/// Reading a buffer far larger than the caches, and multiply-adds on registers.
Ceilings measure_cpu_ceilings(int threads);

/// `device` is "cpu" or "cuda:N".
inline Ceilings measure_ceilings(std::string_view device, int threads) {
  return device == "cpu" ? measure_cpu_ceilings(threads)
                         : measure_cuda_ceilings(cuda_ordinal(device));
}

}  // namespace cria::bench
