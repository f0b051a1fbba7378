#include "engine/backend/modules.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <string_view>

namespace cria {
namespace {

namespace fs = std::filesystem;

/// The file that holds this code. Found at load time, because the loader may give a path relative
/// to a working directory that the program later leaves. Never freed, for the sake of callers
/// that are still at work during `exit`.
// NOLINTNEXTLINE(bugprone-throwing-static-initialization): only if there is no memory at all
const fs::path& kOwnFile = *[] {
  Dl_info own{};
  dladdr(reinterpret_cast<const void*>(&open_module), &own);
  std::error_code ignored;
  // For a main program the loader gives only the name that it was started by.
  const bool has_folder = fs::path(own.dli_fname).has_parent_path();
  return new fs::path(fs::canonical(has_folder ? own.dli_fname : "/proc/self/exe", ignored));
}();

}  // namespace

fs::path module_path(const char* name) {
  fs::path beside = kOwnFile.parent_path() / name;
#ifdef CRIA_LIBRARIES_FROM_PROGRAMS
  std::error_code ignored;
  if (!fs::exists(beside, ignored)) {
    const fs::path installed = kOwnFile.parent_path() / CRIA_LIBRARIES_FROM_PROGRAMS / name;
    if (fs::exists(installed, ignored)) return installed.lexically_normal();
  }
#endif
  return beside;
}

const void* open_module(const char* name, std::string& why_not) {
  const fs::path path = module_path(name);
  // Never closed: the CUDA runtime cannot be unloaded safely.
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    why_not = dlerror();
    return nullptr;
  }
  const auto* module = static_cast<const Module<void>*>(dlsym(library, "cria_module"));
  if (module != nullptr && std::string_view(module->version) == CRIA_VERSION) return module;
  why_not = fmt::format("{} is not from cria {}", path.string(), CRIA_VERSION);
  return nullptr;
}

}  // namespace cria
