#pragma once

// The CUDA back end is two modules beside the library. The probe links only the CUDA runtime, so a
// machine with no usable GPU never pays the 150 MB that loading cuBLAS costs.

#include <memory>
#include <string>

#include "engine/backend/backend.h"

namespace cria {

/// What a module exports, under the name `kModuleSymbol`.
template <class Function>
struct Module {
  /// Modules share C++ types with the library, so they must be of one release.
  const char* version;
  Function* call;
};

inline constexpr const char* kModuleSymbol = "cria_module";

/// Why this GPU cannot be used; empty if it can.
using CudaProbe = std::string(int ordinal);
using CudaOpen = std::unique_ptr<Backend>(int ordinal, const Checkpoint&, const BackendOptions&);

}  // namespace cria
