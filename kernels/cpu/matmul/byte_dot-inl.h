// Highway includes this once for each instruction set, hence the toggled guard.
#if defined(CRIA_KERNELS_CPU_MATMUL_BYTE_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CRIA_KERNELS_CPU_MATMUL_BYTE_DOT_INL_H
#undef CRIA_KERNELS_CPU_MATMUL_BYTE_DOT_INL_H
#else
#define CRIA_KERNELS_CPU_MATMUL_BYTE_DOT_INL_H
#endif

// Exact dot products of bytes, which Highway 1.0 lacks. In each of these, `sum<Bits, Quads>` gives
// every lane the sum of its 4 * Quads codes times the same signed inputs, which are at most 127 in
// size. Where `kSigned`, codes of 8 bits are read as signed.

#include "kernels/cpu/matmul/panel-inl.h"

#undef CRIA_HAS_BYTE_DOT
#define CRIA_HAS_BYTE_DOT \
  ((HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX2) || (HWY_ARCH_ARM_A64 && HWY_TARGET <= HWY_NEON))

#if CRIA_HAS_BYTE_DOT
HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {

/// One instruction for each quad. It is spelled out because no Highway target has it alone.
struct DotProduct {
  static constexpr bool kSigned = HWY_ARCH_ARM_A64;

  template <int Bits, int Quads>
  static HWY_INLINE Words sum(const Words* codes, const int8_t* x) {
    auto total = hn::Zero(kWords).raw;
#pragma GCC unroll 8
    for (int quad = 0; quad < Quads; ++quad) {
      const auto inputs = broadcast_word(x + 4 * quad).raw;
#if HWY_ARCH_ARM_A64
      asm(".arch armv8.2-a+crypto+dotprod\nsdot %0.4s, %1.16b, %2.16b"
          : "+w"(total)
          : "w"(codes[quad].raw), "w"(inputs));
#elif HWY_TARGET == HWY_AVX2
      asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(total) : "x"(codes[quad].raw), "x"(inputs));
#else
      asm("vpdpbusd %2, %1, %0" : "+v"(total) : "v"(codes[quad].raw), "v"(inputs));
#endif
    }
    return Words{total};
  }
};

#if HWY_ARCH_X86_64
/// For x86 without VNNI: pairs of products in 16 bits, of which as many are added as cannot
/// overflow.
struct PairSums {
  static constexpr bool kSigned = true;

  template <int Bits, int Quads>
  static HWY_INLINE Words sum(const Words* codes, const int8_t* x) {
    constexpr int kRun = std::min(Quads, Bits <= 4 ? 8 : Bits == 5 ? 4 : Bits == 6 ? 2 : 1);
    Words total = hn::Zero(kWords);
#pragma GCC unroll 8
    for (int first = 0; first < Quads; first += kRun) {
      auto pairs = hn::Zero(kHalves);
#pragma GCC unroll 8
      for (int quad = first; quad < first + kRun; ++quad) {
        pairs = hn::Add(pairs, multiply<Bits>(codes[quad], broadcast_word(x + 4 * quad)));
      }
      total = hn::Add(total, add_neighbours(pairs));
    }
    return total;
  }

 private:
  static constexpr hn::Repartition<int16_t, Floats> kHalves{};
  using Halves = hn::Vec<decltype(kHalves)>;

  /// The instruction takes unsigned codes, so signed ones hand their signs to the inputs.
  template <int Bits>
  static HWY_INLINE Halves multiply(Words codes, Words inputs) {
#if HWY_TARGET == HWY_AVX2
    if constexpr (Bits < 8) return {_mm256_maddubs_epi16(codes.raw, inputs.raw)};
    return {
        _mm256_maddubs_epi16(_mm256_abs_epi8(codes.raw), _mm256_sign_epi8(inputs.raw, codes.raw))};
#else
    if constexpr (Bits < 8) return {_mm512_maddubs_epi16(codes.raw, inputs.raw)};
    const __m512i flipped = _mm512_mask_sub_epi8(inputs.raw, _mm512_movepi8_mask(codes.raw),
                                                 _mm512_setzero_si512(), inputs.raw);
    return {_mm512_maddubs_epi16(_mm512_abs_epi8(codes.raw), flipped)};
#endif
  }

  static HWY_INLINE Words add_neighbours(Halves pairs) {
#if HWY_TARGET == HWY_AVX2
    return {_mm256_madd_epi16(pairs.raw, _mm256_set1_epi16(1))};
#else
    return {_mm512_madd_epi16(pairs.raw, _mm512_set1_epi16(1))};
#endif
  }
};
#endif

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
