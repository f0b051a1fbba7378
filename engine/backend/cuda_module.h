#pragma once

#include <memory>
#include <string>

#include "engine/backend/backend.h"

namespace cria {

/// What the CUDA module exports, under the name `kCudaModuleSymbol`.
struct CudaModule {
  /// The module shares C++ types with the library, so they must be of one release.
  const char* version;
  /// Why this GPU cannot be used; empty if it can.
  std::string (*why_unusable)(int ordinal);
  std::unique_ptr<Backend> (*open)(int ordinal, const Checkpoint&, const BackendOptions&);
};

inline constexpr const char* kCudaModuleSymbol = "cria_cuda_module";

}  // namespace cria
