#include <dlfcn.h>
#include <fmt/format.h>

#include <charconv>
#include <filesystem>

#include "cria/error.h"
#include "engine/backend/backend.h"
#include "engine/backend/cpu/cpu_backend.h"
#include "engine/backend/cuda_module.h"
#include "engine/json_object.h"

namespace cria {
namespace {

namespace fs = std::filesystem;

/// The file that holds this code. Found at load time, because the loader may give a path relative
/// to a working directory that the program later leaves.
const fs::path kOwnFile = []() noexcept {
  Dl_info own{};
  dladdr(&kOwnFile, &own);
  std::error_code ignored;
  // For a main program the loader gives only the name that it was started by.
  const bool has_folder = fs::path(own.dli_fname).has_parent_path();
  return fs::canonical(has_folder ? own.dli_fname : "/proc/self/exe", ignored);
}();

constexpr const char* kCudaModule = "libcria_cuda.so";
constexpr const char* kProbeModule = "libcria_cuda_probe.so";

fs::path beside_library(const char* name) { return kOwnFile.parent_path() / name; }

template <class Function>
Function* load_module(const char* name, std::string& why_not) {
  const fs::path path = beside_library(name);
  // Never closed: the CUDA runtime cannot be unloaded safely.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    why_not = dlerror();
    return nullptr;
  }
  const auto* module = static_cast<const Module<Function>*>(dlsym(library, kModuleSymbol));
  if (module != nullptr && std::string_view(module->version) == CRIA_VERSION) return module->call;
  why_not = fmt::format("{} is not from cria {}", path.string(), CRIA_VERSION);
  return nullptr;
}

/// Null, with the reason, if this GPU cannot be used.
CudaOpen* load_cuda(int ordinal, std::string& why_not) {
  CudaProbe* probe = load_module<CudaProbe>(kProbeModule, why_not);
  if (probe != nullptr) why_not = probe(ordinal);
  return why_not.empty() ? load_module<CudaOpen>(kCudaModule, why_not) : nullptr;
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
              fmt::format("device must be auto, cpu, cuda or cuda:N, got {}", quote(device)));
}

std::unique_ptr<Backend> open_backend(std::string_view device, const Checkpoint& checkpoint,
                                      const BackendOptions& options, std::string& why_not_cuda) {
  if (device == "cpu") return open_cpu_backend(checkpoint, options);

  std::error_code ignored;
  const bool has_module = fs::exists(beside_library(kCudaModule), ignored);
  if (device == "auto") {
    CudaOpen* open_cuda = has_module ? load_cuda(0, why_not_cuda) : nullptr;
    return open_cuda != nullptr ? open_cuda(0, checkpoint, options)
                                : open_cpu_backend(checkpoint, options);
  }

  const int ordinal = cuda_ordinal(device);
  std::string why_not = fmt::format("there is no {}; build cria with a CUDA compiler",
                                    beside_library(kCudaModule).string());
  CudaOpen* open_cuda = has_module ? load_cuda(ordinal, why_not) : nullptr;
  if (open_cuda == nullptr) {
    throw Error(ErrorCode::device, fmt::format("cannot use {}: {}", device, why_not));
  }
  return open_cuda(ordinal, checkpoint, options);
}

}  // namespace cria
