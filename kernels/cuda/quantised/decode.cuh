#pragma once

// Turns a lane's share of a k-tile into f16, in registers. Integers are not converted: a code that
// is put into the mantissa of a power of two adds its own value, so subtracting that power and the
// zero is exact. One multiply-add then scales it.

#include <cuda_fp16.h>

#include <cstring>
#include <type_traits>
#include <utility>

#include "kernels/cuda/quantised/layout.h"
#include "kernels/cuda/quantised/packed.h"

namespace cria::cuda {

__device__ inline __half2 as_halves(uint32_t bits) {
  __half2_raw raw;
  memcpy(&raw, &bits, sizeof(bits));
  return raw;
}

__device__ inline uint32_t bits_of(__half2 halves) {
  const __half2_raw raw = halves;
  uint32_t bits = 0;
  memcpy(&bits, &raw, sizeof(bits));
  return bits;
}

/// The f16 bits of an integer from 1 to 2,048.
__host__ __device__ constexpr uint32_t f16_of(int value) {
  int exponent = 0;
  while (value >> (exponent + 1) != 0) ++exponent;
  return ((exponent + 14) << 10) + (value << 10 >> exponent);
}

template <int Low, int High = Low>
__device__ __half2 negated() {
  constexpr uint32_t kBits = 0x80008000 | f16_of(Low) | f16_of(High) << 16;
  return as_halves(kBits);
}

/// The `Bits` bits from `Place` on of each half, plus 1024 >> Place. The compiler would take two
/// instructions for it.
template <int Bits, int Place>
__device__ __half2 biased_field(uint32_t word) {
  static_assert(Bits + Place <= 10, "it must lie in the mantissa");
  uint32_t out = 0;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;"  // a & b | c
      : "=r"(out)
      : "r"(word), "n"(0x10001U * (((1U << Bits) - 1) << Place)),
        "n"(0x10001U * f16_of(1024 >> Place)));
  return as_halves(out);
}

/// Two of a word's bytes, each plus 1024.
template <int Low, int High>
__device__ __half2 biased_bytes(uint32_t word) {
  return as_halves(__byte_perm(word, f16_of(1024) >> 8, 0x4040 | Low | High << 8));
}

/// Unlike `__byte_perm`, a selector of 8 or more gives 0 for a byte below 128.
__device__ inline uint32_t look_up_four(uint2 table, uint32_t nibbles) {
  uint32_t out = 0;
  asm("prmt.b32 %0, %1, %2, %3;" : "=r"(out) : "r"(table.x), "r"(table.y), "r"(nibbles));
  return out;
}

constexpr uint32_t iq4_magnitudes(int first) {
  uint32_t bytes = 0;
  for (int i = 0; i < 4; ++i) {
    const int value = kIq4Values[first + i];
    bytes |= static_cast<uint32_t>(value < 0 ? -value : value) << 8 * i;
  }
  return bytes;
}
template <int First>
inline constexpr uint32_t kIq4Magnitudes = iq4_magnitudes(First);

/// IQ4's values for the codes in the low or high half of a word, as bytes, each plus 128. Codes
/// below 8 are the negative ones.
template <int Half>
__device__ uint32_t iq4_bytes(uint32_t word) {
  constexpr int kShift = 16 * Half;
  return 0x80808080 - look_up_four({kIq4Magnitudes<0>, kIq4Magnitudes<4>}, word >> kShift) +
         look_up_four({kIq4Magnitudes<8>, kIq4Magnitudes<12>}, (word ^ 0x88888888) >> kShift);
}

/// The slot of a lane's columns, which are the `run`-th 16 of the row.
__device__ inline int slot_of(uint32_t slot_reciprocal, int run) {
  return static_cast<int>(__umulhi(run, slot_reciprocal));
}

/// A lane's 32 weights, as two columns of a row in each register.
struct Duos {
  uint32_t values[kLaneDuos];
};

/// `L` is a `Layout`.
template <class L>
class Decoder {
 public:
  /// `slots` are those of the tile, from the one that `first_k_tile` starts in.
  __device__ Decoder(const PackedFormat& format, const uint4* slots, int first_k_tile, int lane)
      : format_(format), lane_(lane) {
    const int first_slot = L::kNested ? superblock_of(first_k_tile)
                                      : slot_of(format.slot_reciprocal, 4 * first_k_tile);
    slots_ = reinterpret_cast<const uint32_t*>(slots) +
             (lane / 4 - first_slot * kTilePairs) * pair_words();
  }

  __device__ Duos operator()(const uint4* record, int k_tile) const {
    uint32_t words[L::kBits];
    const auto* from = reinterpret_cast<const uint32_t*>(record);
    load_words<L::kFirstWords>(from, words);
    load_words<L::kOtherWords>(from + 32 * L::kFirstWords, words + L::kFirstWords);
    Scales scales;
    if constexpr (L::kNested) {
      scales = nested_scales(from + L::kCodeWords, k_tile);
    } else {
      scales = flat_scales(k_tile);
    }
    return scaled(words, scales, std::make_integer_sequence<int, kLaneDuos>());
  }

 private:
  /// weight = (biased code + bias) * scale + offset. Each has the low row's, then the high row's.
  struct Scales {
    __half2 bias, scale, offset;
  };

  static constexpr bool kIntegers = L::kValues == formats::integer;
  /// Where in the mantissa a high row's codes are put; a low row's go at 0. Neighbouring codes then
  /// share a shift, or need none.
  static constexpr int kHighPlace = !kIntegers || L::kBits == 8 ? 0 : L::kBits == 6 ? 2 : L::kBits;
  static constexpr int kLowBias = kIntegers ? 1024 : 1024 + 128;
  static constexpr int kHighBias = kLowBias >> kHighPlace;

  __device__ static int superblock_of(int k_tile) {
    return static_cast<int>(static_cast<unsigned>(k_tile) / (WeightFormat::kSuperblock / kTileK));
  }

  [[nodiscard]] __device__ int pair_words() const {
    if constexpr (L::kNested) return L::kOffsets ? 2 : 1;
    return format_.shift == formats::none ? 1 : 2;
  }

  template <int Count>
  __device__ void load_words(const uint32_t* from, uint32_t* to) const {
    if constexpr (Count == 4) {
      const uint4 words = reinterpret_cast<const uint4*>(from)[lane_];
      memcpy(to, &words, sizeof(words));
    } else if constexpr (Count == 2) {
      const uint2 words = reinterpret_cast<const uint2*>(from)[lane_];
      memcpy(to, &words, sizeof(words));
    } else if constexpr (Count == 1) {
      *to = from[lane_];
    }
  }

  [[nodiscard]] __device__ Scales flat_scales(int k_tile) const {
    const uint32_t* own = slots_ + slot_of(format_.slot_reciprocal, 4 * k_tile + lane_ % 4) *
                                       (kTilePairs * pair_words());
    const uint32_t shift = own[pair_words() - 1];
    const uint32_t zeros = format_.shift == formats::zero ? shift : format_.negated_zeros;
    return {__hadd2_rn(as_halves(zeros), negated<kLowBias, kHighBias>()), as_halves(own[0]),
            as_halves(format_.shift == formats::offset ? shift : 0)};
  }

  [[nodiscard]] __device__ Scales nested_scales(const uint32_t* all_factors, int k_tile) const {
    using Factors = std::conditional_t<L::kPairFactorBytes == 4, uint32_t, uint16_t>;
    const uint32_t factors =
        reinterpret_cast<const Factors*>(all_factors)[lane_ / (4 / L::kGroups)];
    const uint32_t* own = slots_ + superblock_of(k_tile) * (kTilePairs * pair_words());
    const __half2 bias = negated<kLowBias + L::kZero, kHighBias + L::kZero>();
    const auto times = [](uint32_t outer, __half2 biased, __half2 its_bias) {
      return __hmul2_rn(as_halves(outer), __hadd2_rn(biased, its_bias));
    };
    if constexpr (!L::kOffsets) {
      return {bias, times(*own, biased_bytes<0, 1>(factors), negated<1024 + 128>()), as_halves(0)};
    } else if constexpr (L::kFactorBits == 8) {
      const uint2 outer = *reinterpret_cast<const uint2*>(own);
      return {bias, times(outer.x, biased_bytes<0, 2>(factors), negated<1024 + 128>()),
              times(outer.y, biased_bytes<1, 3>(factors), negated<1024 + 128>())};
    } else {
      const uint2 outer = *reinterpret_cast<const uint2*>(own);
      const uint32_t spread = bits_of(biased_bytes<0, 1>(factors));
      return {bias, times(outer.x, biased_field<4, 0>(spread), negated<1024>()),
              times(outer.y, biased_field<4, 4>(spread), negated<64>())};
    }
  }

  template <int Duo>
  __device__ static __half2 biased_codes(const uint32_t (&words)[L::kBits]) {
    constexpr int kWord = Duo * L::kBits / 16;
    constexpr int kFrom = Duo * L::kBits % 16;
    if constexpr (L::kValues == formats::e4m3) {
      const uint32_t top = words[kWord] << (8 - kFrom);
      return as_halves((top & 0x80008000) | (top >> 1 & 0x3F803F80));
    } else if constexpr (L::kValues == formats::iq4) {
      constexpr int kNibble = iq4_nibble(Duo, 0);
      return biased_bytes<kNibble % 4, iq4_nibble(Duo, 1) % 4>(
          iq4_bytes<kNibble / 4 % 2>(words[kNibble / 8]));
    } else if constexpr (L::kBits == 8) {
      return biased_bytes<Duo % 2, Duo % 2 + 2>(words[kWord]);
    } else {
      constexpr int kPlace = Duo % 2 * kHighPlace;
      constexpr bool kStraddles = kFrom + L::kBits > 16;
      uint32_t word = words[kWord];
      // In each half, this word's high byte under the next one's low byte.
      if constexpr (kStraddles) word = __byte_perm(word, words[kWord + 1], 0x6341);
      constexpr int kShift = kFrom - (kStraddles ? 8 : 0) - kPlace;
      if constexpr (kShift > 0) word >>= kShift;
      if constexpr (kShift < 0) word <<= -kShift;
      return biased_field<L::kBits, kPlace>(word);
    }
  }

  template <int... Duo>
  __device__ static Duos scaled(const uint32_t (&words)[L::kBits], const Scales& scales,
                                std::integer_sequence<int, Duo...>) {
    const Scales rows[2] = {
        {__low2half2(scales.bias), __low2half2(scales.scale), __low2half2(scales.offset)},
        {__high2half2(scales.bias), __high2half2(scales.scale), __high2half2(scales.offset)}};
    const auto weights = [](__half2 codes, const Scales& row) {
      if constexpr (L::kValues != formats::e4m3) codes = __hadd2_rn(codes, row.bias);
      return bits_of(__hfma2(codes, row.scale, row.offset));
    };
    return {{weights(biased_codes<Duo>(words), rows[Duo % 2])...}};
  }

  const PackedFormat& format_;
  int lane_;
  const uint32_t* slots_;  // where the lane's pair would be in the tile's slot 0
};

/// A lane's weights of one k-tile, read from global memory.
__device__ inline Duos decode_k_tile(const PackedMatrix& matrix, int k_tiles, int tile, int k_tile,
                                     int lane) {
  const PackedPart& part = matrix.part_of(tile);
  const uint4* records = part.data + static_cast<size_t>(tile - part.first_tile) * part.tile_pieces;
  Duos duos;
  with_layout(part.format.decoder, [&]<class L>(L) {
    const Decoder<L> decode(part.format, records + k_tiles * L::kRecordPieces, 0, lane);
    duos = decode(records + k_tile * L::kRecordPieces, k_tile);
  });
  return duos;
}

}  // namespace cria::cuda
