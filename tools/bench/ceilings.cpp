#include "tools/bench/ceilings.h"

#include <stdexcept>

#include "engine/backend/backend.h"
#include "engine/backend/modules.h"

namespace cria::bench {
namespace {

const CudaCeilings& cuda_ceilings() {
  std::string why_not;
  const auto* ceilings = load_module<const CudaCeilings>("libcria_cuda_ceilings.so", why_not);
  if (ceilings == nullptr) throw std::runtime_error("cannot measure the GPU's limits: " + why_not);
  return *ceilings;
}

}  // namespace

double measure_bandwidth(std::string_view device, int threads, size_t bytes) {
  return device == "cpu" ? cpu_bytes_per_second(threads, bytes)
                         : device_count(device) * cuda_ceilings().bytes_per_second(
                                                      cuda_ordinals(device).front(), bytes);
}

Ceilings measure_ceilings(std::string_view device, int threads) {
  return {measure_bandwidth(device, threads),
          device == "cpu" ? cpu_flops_per_second(threads)
                          : device_count(device) *
                                cuda_ceilings().flops_per_second(cuda_ordinals(device).front())};
}

}  // namespace cria::bench
