#pragma once

#include <span>

namespace cria::cpu {

/// Fills `rotation`, [2][frequencies], with the cosines and then the sines for one position, each
/// times `scale`.
void rope_rotation(std::span<const float> frequencies, float scale, int position, float* rotation);

/// Rotates dimensions i and i + `pairs` together, for each i below `pairs`, in `heads`, which is
/// [head_count][head_dim].
void rope(const float* rotation, int pairs, int head_count, int head_dim, float* heads);

}  // namespace cria::cpu
