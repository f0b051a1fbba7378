#pragma once

#include <functional>

#include "engine/backend/backend.h"

namespace cria::bench {

/// What the CUDA back end does to a step on the host before sending it. It needs no GPU, but is
/// empty in a build without CUDA.
std::function<void(const Step&)> make_cuda_packing(const Capacity& capacity,
                                                   const HeadShape& shape);

}  // namespace cria::bench
