#include <dlfcn.h>
#include <fmt/core.h>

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

fs::path module_path() { return kOwnFile.parent_path() / "libcria_cuda.so"; }

/// Returns the module if it can use this GPU; otherwise says why not.
const CudaModule* load_cuda(int ordinal, std::string& why_not) {
  // Never closed: the CUDA runtime cannot be unloaded safely.
  void* library = dlopen(module_path().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    why_not = dlerror();
    return nullptr;
  }
  const auto* module = static_cast<const CudaModule*>(dlsym(library, kCudaModuleSymbol));
  if (module == nullptr || std::string_view(module->version) != CRIA_VERSION) {
    why_not = fmt::format("{} is not from cria {}", module_path().string(), CRIA_VERSION);
    return nullptr;
  }
  why_not = module->why_unusable(ordinal);
  return why_not.empty() ? module : nullptr;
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
  const bool has_module = fs::exists(module_path(), ignored);
  if (device == "auto") {
    const CudaModule* cuda = has_module ? load_cuda(0, why_not_cuda) : nullptr;
    return cuda != nullptr ? cuda->open(0, checkpoint, options)
                           : open_cpu_backend(checkpoint, options);
  }

  const int ordinal = cuda_ordinal(device);
  std::string why_not =
      fmt::format("cria was built without a CUDA compiler (no {})", module_path().string());
  const CudaModule* cuda = has_module ? load_cuda(ordinal, why_not) : nullptr;
  if (cuda == nullptr) {
    throw Error(ErrorCode::device, fmt::format("cannot use {}: {}", device, why_not));
  }
  return cuda->open(ordinal, checkpoint, options);
}

}  // namespace cria
