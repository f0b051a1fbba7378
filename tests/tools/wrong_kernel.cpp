// Preloaded into a program, this spoils every launch of the kernels whose mangled names hold the
// text in CRIA_WRONG_KERNEL: the last block of the grid never runs, as after a mistake in
// rounding its size. With CRIA_WRONG_WHEN_CHAINED set, it spoils only dependent launches, as a race
// would.

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace {

bool is_chained(const cudaLaunchConfig_t& config) {
  return std::any_of(config.attrs, config.attrs + config.numAttrs, [](const auto& attribute) {
    return attribute.id == cudaLaunchAttributeProgrammaticStreamSerialization;
  });
}

bool is_chosen(const cudaLaunchConfig_t& config, const void* kernel) {
  const char* part = std::getenv("CRIA_WRONG_KERNEL");
  const char* name = nullptr;
  return part != nullptr && cudaFuncGetName(&name, kernel) == cudaSuccess &&
         std::strstr(name, part) != nullptr &&
         (std::getenv("CRIA_WRONG_WHEN_CHAINED") == nullptr || is_chained(config));
}

}  // namespace

extern "C" [[gnu::visibility("default")]] cudaError_t cudaLaunchKernelExC(
    const cudaLaunchConfig_t* config, const void* func, void** args) {
  const auto launch =
      reinterpret_cast<decltype(&cudaLaunchKernelExC)>(dlsym(RTLD_NEXT, "cudaLaunchKernelExC"));
  if (!is_chosen(*config, func)) return launch(config, func, args);
  cudaLaunchConfig_t smaller = *config;
  dim3& grid = smaller.gridDim;
  unsigned& longest = grid.x >= grid.y ? grid.x : grid.y;
  return --longest == 0 ? cudaSuccess : launch(&smaller, func, args);
}
