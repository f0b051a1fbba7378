#pragma once

#include <span>

namespace cria::cpu {

/// Fills `rotation`, [head_dim], with the cosines and then the sines for one position, each
/// times `scale`.
void rope_rotation(std::span<const float> frequencies, float scale, int position, float* rotation);

/// Rotates each pair of dimensions, i and i + head_dim / 2, in `heads`, [head_count][head_dim].
void rope(const float* rotation, int head_count, int head_dim, float* heads);

}  // namespace cria::cpu
