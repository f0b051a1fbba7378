#pragma once

#include <string_view>

#include "kernels/weight_format.h"

namespace cria {

/// GGUF's types, under llama.cpp's names.
namespace formats {

using enum WeightFormat::Shift;
using enum WeightFormat::Values;

inline constexpr WeightFormat kQ4_0{.bits = 4, .zero = 8};
inline constexpr WeightFormat kQ4_1{.bits = 4, .shift = offset};
inline constexpr WeightFormat kQ5_0{.bits = 5, .zero = 16};
inline constexpr WeightFormat kQ5_1{.bits = 5, .shift = offset};
inline constexpr WeightFormat kQ8_0{.bits = 8, .zero = 128};
inline constexpr WeightFormat kQ2_K{.bits = 2, .group = 16, .shift = offset, .factor_bits = 4};
inline constexpr WeightFormat kQ3_K{.bits = 3, .zero = 4, .group = 16, .factor_bits = 8};
inline constexpr WeightFormat kQ4_K{.bits = 4, .shift = offset, .factor_bits = 8};
inline constexpr WeightFormat kQ5_K{.bits = 5, .shift = offset, .factor_bits = 8};
inline constexpr WeightFormat kQ6_K{.bits = 6, .zero = 32, .group = 16, .factor_bits = 8};
inline constexpr WeightFormat kIq4Nl{.bits = 4, .values = iq4};
inline constexpr WeightFormat kIq4Xs{.bits = 4, .values = iq4, .factor_bits = 8};

}  // namespace formats

struct NamedFormat {
  std::string_view name;
  WeightFormat format;
};

/// For tests and benchmarks: GGUF's types, and the usual settings of the safetensors methods.
inline constexpr NamedFormat kNamedFormats[] = {
    {"Q4_0", formats::kQ4_0},
    {"Q4_1", formats::kQ4_1},
    {"Q5_0", formats::kQ5_0},
    {"Q5_1", formats::kQ5_1},
    {"Q8_0", formats::kQ8_0},
    {"Q2_K", formats::kQ2_K},
    {"Q3_K", formats::kQ3_K},
    {"Q4_K", formats::kQ4_K},
    {"Q5_K", formats::kQ5_K},
    {"Q6_K", formats::kQ6_K},
    {"IQ4_NL", formats::kIq4Nl},
    {"IQ4_XS", formats::kIq4Xs},
    {"AWQ", {.bits = 4, .group = 128, .shift = formats::zero}},
    {"GPTQ8", {.bits = 8, .group = 64, .shift = formats::zero}},
    {"W4A16", {.bits = 4, .zero = 8, .group = 128, .scale_type = Dtype::bf16}},
    {"FP8", {.values = formats::e4m3, .group = 128, .scale_type = Dtype::f32}}};

}  // namespace cria
