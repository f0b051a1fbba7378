#pragma once

// The CUDA back end is two modules beside the library. The probe links only the CUDA runtime, so a
// machine with no usable GPU never pays the 150 MB that loading cuBLAS costs.

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "cria/error.h"
#include "engine/backend/backend.h"
#include "engine/backend/modules.h"

namespace cria {

/// Why this GPU cannot be used; empty if it can.
using CudaProbe = std::string(int ordinal);

/// The GPU is busy or cannot run this build. No weight has been loaded, so the CPU may take over.
class GpuUnavailable : public Error {
 public:
  using Error::Error;
};

struct CudaEntries {
  BackendInfo (*plan)(std::span<const int> ordinals, const Checkpoint&, const BackendOptions&);
  std::unique_ptr<Backend> (*open)(std::span<const int> ordinals, const Checkpoint&,
                                   const BackendOptions&);
  std::vector<int> (*gpus_like)(int ordinal);
};

}  // namespace cria
