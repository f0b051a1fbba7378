#pragma once

#include "kernels/sampling.h"

namespace cria::cpu {

/// Applies the row's bias, penalties, bans and mask. `counts` is working space. Both arrays are as
/// long as the vocabulary.
void adjust_logits(const SampleBatch& batch, const SampleRow& row, float* logits, int32_t* counts);

}  // namespace cria::cpu
