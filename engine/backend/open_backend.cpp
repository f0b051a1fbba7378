#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "cria/error.h"
#include "engine/backend/backend.h"
#include "engine/backend/cpu/cpu_backend.h"
#include "engine/backend/cuda_module.h"
#include "engine/base/parsing.h"
#include "engine/base/quote.h"

namespace cria {
namespace {

constexpr size_t kMaxGpus = 8;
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
      return on_gpu(*cuda, std::vector{0});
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

  const std::vector<int> ordinals = cuda_ordinals(device);
  std::string why_not = fmt::format("there is no {}; build cria with a CUDA compiler",
                                    module_path(kCudaModule).string());
  const CudaEntries* cuda = nullptr;
  for (const int ordinal : ordinals) {
    cuda = is_built_with_cuda() ? load_cuda(ordinal, why_not) : nullptr;
    if (cuda != nullptr) continue;
    const std::string name =
        ordinals.size() > 1 ? fmt::format("cuda:{}", ordinal) : std::string(device);
    throw Error(ErrorCode::device, fmt::format("cannot use {}: {}", name, why_not));
  }
  return on_gpu(*cuda, ordinals);
}

}  // namespace

std::vector<int> cuda_ordinals(std::string_view device) {
  if (device == "cuda") return {0};
  const auto refuse = [&](std::string_view rule) {
    throw Error(ErrorCode::invalid_option,
                fmt::format("device must {}, got {}", rule, quote(device)), "device");
  };
  constexpr std::string_view kPrefix = "cuda:";
  constexpr std::string_view kForms = "be auto, cpu, cuda, cuda:N or a list such as cuda:0,1";
  if (!device.starts_with(kPrefix) || device == kPrefix) refuse(kForms);
  std::vector<int> ordinals;
  for (const auto item : std::views::split(device.substr(kPrefix.size()), ',')) {
    const int ordinal = parse_number<int>({item.begin(), item.end()}).value_or(-1);
    if (ordinal < 0) refuse(kForms);
    if (std::ranges::count(ordinals, ordinal) > 0)
      refuse(fmt::format("name GPU {} only once", ordinal));
    if (ordinals.size() == kMaxGpus) refuse(fmt::format("name at most {} GPUs", kMaxGpus));
    ordinals.push_back(ordinal);
  }
  return ordinals;
}

int device_count(std::string_view device) {
  return device.starts_with("cuda") ? static_cast<int>(cuda_ordinals(device).size()) : 1;
}

void require_device_to_offload(std::string_view device) {
  if (device_count(device) == 1) return;
  throw Error(ErrorCode::invalid_option, "offload does not work with several GPUs", "offload");
}

std::string first_device(std::string_view device) {
  return std::string(device.substr(0, device.find(',')));
}

std::vector<std::string> with_more_gpus(std::string_view device) {
  if (device == "cpu" || !is_built_with_cuda()) return {};
  std::vector<int> ordinals = cuda_ordinals(device == "auto" ? "cuda" : device);
  std::string ignored;
  const CudaEntries* cuda = load_cuda(ordinals.front(), ignored);
  if (cuda == nullptr) return {};
  std::vector<std::string> lists;
  for (const int other : cuda->gpus_like(ordinals.front())) {
    if (std::ranges::count(ordinals, other) > 0 || ordinals.size() == kMaxGpus) continue;
    ordinals.push_back(other);
    lists.push_back(fmt::format("cuda:{}", fmt::join(ordinals, ",")));
  }
  return lists;
}

std::unique_ptr<Backend> open_backend(std::string_view device, const Checkpoint& checkpoint,
                                      const BackendOptions& options, std::string& why_not_cuda) {
  if (options.offload) require_device_to_offload(device);
  return on_device(
      device, [&] { return open_cpu_backend(checkpoint, options); },
      [&](const CudaEntries& cuda, std::span<const int> ordinals) {
        return cuda.open(ordinals, checkpoint, options);
      },
      why_not_cuda);
}

BackendInfo plan_backend(std::string_view device, const Checkpoint& checkpoint,
                         const BackendOptions& options, std::string& why_not_cuda) {
  return on_device(
      device, [&] { return plan_cpu_backend(checkpoint, options); },
      [&](const CudaEntries& cuda, std::span<const int> ordinals) {
        return cuda.plan(ordinals, checkpoint, options);
      },
      why_not_cuda);
}

}  // namespace cria
