#pragma once

// The best that a device does at the simplest work, measured now. A device is "cpu" or "cuda:N".
// Several GPUs count as so many times the first.

#include <cstddef>
#include <string_view>

namespace cria::bench {

/// Far more than any cache holds.
inline constexpr size_t kBandwidthBytes = size_t{1} << 30;

/// Bytes a second. The CPU reads a buffer of this size; a GPU copies one, or as large a one as it
/// has room for, and the bytes read and written both count.
double measure_bandwidth(std::string_view device, int threads, size_t bytes = kBandwidthBytes);

struct Ceilings {
  double bytes_per_second = 0;
  /// Of multiply-adds on the CPU's registers, or of a large cuBLAS matmul on random bf16.
  double flops_per_second = 0;
};

Ceilings measure_ceilings(std::string_view device, int threads);

// Each device's own.

double cpu_bytes_per_second(int threads, size_t bytes);
double cpu_flops_per_second(int threads);

/// What libcria_cuda_ceilings.so exports.
struct CudaCeilings {
  double (*bytes_per_second)(int ordinal, size_t bytes);
  double (*flops_per_second)(int ordinal);
};

}  // namespace cria::bench
