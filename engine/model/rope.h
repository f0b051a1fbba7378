#pragma once

#include <vector>

#include "engine/checkpoint/model_config.h"

namespace cria {

/// Radians a position by which dimension i of a head turns, together with i + head_dim / 2.
std::vector<float> rope_frequencies(const RopeConfig& rope, int head_dim);

}  // namespace cria
