#pragma once

#include <string_view>

#include "engine/backend/backend.h"

namespace cria {

/// The 16-bit type to hold the matrices in, given `EngineOptions::dtype`. It may read them all.
Dtype choose_dtype(
    const Model& model, std::string_view requested, const LoadProgress& progress = [](size_t) {});

/// The same without reading a weight, supposing that all fit f16.
Dtype likely_dtype(const Model& model, std::string_view requested);

}  // namespace cria
