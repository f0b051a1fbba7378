#pragma once

#include <cstdint>

namespace cria::cpu {

/// Makes the kernels use `target`, such as `HWY_AVX2`, or with 0, the best that the CPU has, as
/// they do by default. It is for checks and tests: a `Matrix` serves only the target that packed
/// it.
void use_instruction_set(int64_t target);

}  // namespace cria::cpu
