#include <fmt/format.h>

#include <charconv>
#include <filesystem>

#include "cria/error.h"
#include "engine/backend/backend.h"
#include "engine/backend/cpu/cpu_backend.h"
#include "engine/backend/cuda_module.h"
#include "engine/base/quote.h"

namespace cria {
namespace {

constexpr const char* kCudaModule = "libcria_cuda.so";
constexpr const char* kProbeModule = "libcria_cuda_probe.so";

bool is_built_with_cuda() {
  std::error_code ignored;
  return std::filesystem::exists(module_path(kCudaModule), ignored);
}

/// Null, with the reason, if this GPU cannot be used.
const CudaEntries* load_cuda(int ordinal, std::string& why_not) {
  CudaProbe* probe = load_module<CudaProbe>(kProbeModule, why_not);
  if (probe != nullptr) why_not = probe(ordinal);
  return why_not.empty() ? load_module<const CudaEntries>(kCudaModule, why_not) : nullptr;
}

template <class OnCpu, class OnGpu>
auto on_gpu_or_cpu(const OnCpu& on_cpu, const OnGpu& on_gpu, std::string& why_not_cuda) {
  if (const CudaEntries* cuda = is_built_with_cuda() ? load_cuda(0, why_not_cuda) : nullptr) {
    try {
      return on_gpu(*cuda, 0);
    } catch (const GpuUnavailable& error) {
      why_not_cuda = error.what();
    }
  }
  try {
    return on_cpu();
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory || why_not_cuda.empty()) throw;
    throw Error(error.code(), fmt::format("{}; no GPU: {}", error.what(), why_not_cuda));
  }
}

/// Calls one of the two, as `device` says.
template <class OnCpu, class OnGpu>
auto on_device(std::string_view device, const OnCpu& on_cpu, const OnGpu& on_gpu,
               std::string& why_not_cuda) {
  if (device == "cpu") return on_cpu();
  if (device == "auto") return on_gpu_or_cpu(on_cpu, on_gpu, why_not_cuda);

  const int ordinal = cuda_ordinal(device);
  std::string why_not = fmt::format("there is no {}; build cria with a CUDA compiler",
                                    module_path(kCudaModule).string());
  const CudaEntries* cuda = is_built_with_cuda() ? load_cuda(ordinal, why_not) : nullptr;
  if (cuda == nullptr) {
    throw Error(ErrorCode::device, fmt::format("cannot use {}: {}", device, why_not));
  }
  return on_gpu(*cuda, ordinal);
}

}  // namespace

int cuda_ordinal(std::string_view device) {
  if (device == "cuda") return 0;
  constexpr std::string_view kPrefix = "cuda:";
  if (device.starts_with(kPrefix)) {
    const char* last = device.data() + device.size();
    int ordinal = 0;
    const auto [end, error] = std::from_chars(device.data() + kPrefix.size(), last, ordinal);
    if (error == std::errc() && end == last && ordinal >= 0) return ordinal;
  }
  throw Error(ErrorCode::invalid_option,
              fmt::format("device must be auto, cpu, cuda or cuda:N, got {}", quote(device)),
              "device");
}

std::unique_ptr<Backend> open_backend(std::string_view device, const Checkpoint& checkpoint,
                                      const BackendOptions& options, std::string& why_not_cuda) {
  return on_device(
      device, [&] { return open_cpu_backend(checkpoint, options); },
      [&](const CudaEntries& cuda, int ordinal) { return cuda.open(ordinal, checkpoint, options); },
      why_not_cuda);
}

BackendInfo plan_backend(std::string_view device, const Checkpoint& checkpoint,
                         const BackendOptions& options, std::string& why_not_cuda) {
  return on_device(
      device, [&] { return plan_cpu_backend(checkpoint, options); },
      [&](const CudaEntries& cuda, int ordinal) { return cuda.plan(ordinal, checkpoint, options); },
      why_not_cuda);
}

}  // namespace cria
