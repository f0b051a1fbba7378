#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "kernels/shapes.h"

namespace cria {

enum class Dtype { f32, f16, bf16 };

/// The bits of an f16 or bf16 value; a Dtype beside it says which.
using Bits16 = uint16_t;

constexpr size_t size_of(Dtype dtype) { return dtype == Dtype::f32 ? 4 : 2; }

constexpr const char* name_of(Dtype dtype) {
  if (dtype == Dtype::f32) return "f32";
  return dtype == Dtype::f16 ? "f16" : "bf16";
}

inline constexpr float kLargestF16 = 65504.0F;

// Device code cannot call `std::bit_cast`.
CRIA_HOST_DEVICE inline uint32_t bits_of(float value) {
  uint32_t bits = 0;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}
CRIA_HOST_DEVICE inline float float_of(uint32_t bits) {
  float value = 0;
  memcpy(&value, &bits, sizeof value);
  return value;
}

inline float widen_bf16(Bits16 bits) { return std::bit_cast<float>(uint32_t{bits} << 16); }

inline float widen_f16(Bits16 bits) {
  const uint32_t sign = (bits & 0x8000U) << 16;
  const uint32_t magnitude = bits & 0x7FFFU;
  uint32_t wide = (magnitude << 13) + ((127 - 15) << 23);
  if (magnitude >= 0x7C00) wide |= 0x7F800000;  // infinity or NaN
  if (magnitude < 0x0400) wide = std::bit_cast<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  return std::bit_cast<float>(sign | wide);
}

/// Rounds to nearest, ties to even.
inline Bits16 narrow_bf16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return 0x7FC0;
  return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/// Rounds to nearest, ties to even.
inline Bits16 narrow_f16(float value) {
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t sign = bits >> 16 & 0x8000;
  const uint32_t magnitude = bits & 0x7FFFFFFF;
  if (magnitude > 0x7F800000) return 0x7E00;
  if (magnitude >= (127 + 16) << 23) return sign | 0x7C00;
  if (magnitude < (127 - 14) << 23) {
    // Floats just above 0.5 are 2^-24 apart, as f16's subnormals are, so the addition rounds.
    return sign | (std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) + 0.5F) & 0x7FF);
  }
  return sign | (magnitude - ((127 - 15) << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
}

inline float widen(Bits16 bits, Dtype dtype) {
  return dtype == Dtype::f16 ? widen_f16(bits) : widen_bf16(bits);
}

inline Bits16 narrow(float value, Dtype dtype) {
  return dtype == Dtype::f16 ? narrow_f16(value) : narrow_bf16(value);
}

}  // namespace cria
