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

__device__ inline uint32_t bits_of(const __half2& halves) {
  const __half2_raw raw = halves;
  uint32_t bits = 0;
  memcpy(&bits, &raw, sizeof(bits));
  return bits;
}

/// Each half of `pair`, twice. The arithmetic that uses them selects the half at no cost.
__device__ inline void spread(const __half2& pair, __half2& lows, __half2& highs) {
  uint32_t low = 0;
  uint32_t high = 0;
  asm("{ .reg .b16 l, h; mov.b32 {l, h}, %2; mov.b32 %0, {l, l}; mov.b32 %1, {h, h}; }"
      : "=r"(low), "=r"(high)
      : "r"(bits_of(pair)));
  lows = as_halves(low);
  highs = as_halves(high);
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
  uint32_t out = 0;
  asm("prmt.b32 %0, %1, %2, %3;"
      : "=r"(out)
      : "r"(word), "n"(f16_of(1024) >> 8), "n"(0x4040 | Low | High << 8));
  return as_halves(out);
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
    const int8_t value = kIq4Values[first + i];
    bytes |= static_cast<uint32_t>(value < 0 ? -value : +value) << 8 * i;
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
      : format_(format), first_k_tile_(first_k_tile), lane_(lane) {
    const int first_slot = L::kNested ? 0 : slot_of(format.slot_reciprocal, 4 * first_k_tile);
    slots_ = reinterpret_cast<const uint32_t*>(slots) +
             (lane / 4 - first_slot * kTilePairs) * pair_words();
    if constexpr (L::kNested) read_superblock(0);
  }

  /// `record` is that of the `nth` k-tile from the first. Up to four may be asked for, in order.
  __device__ Duos operator()(const uint4* record, int nth) {
    uint32_t words[L::kBits];
    const auto* from = reinterpret_cast<const uint32_t*>(record);
    load_words<L::kFirstWords>(from, words);
    load_words<L::kOtherWords>(from + 32 * L::kFirstWords, words + L::kFirstWords);
    Scales scales;
    if constexpr (L::kNested) {
      if (first_k_tile_ % kSuperblockKTiles == kSuperblockKTiles - nth) read_superblock(1);
      scales = nested_scales(from + L::kCodeWords);
    } else {
      scales = flat_scales(first_k_tile_ + nth);
    }
    return scaled(words, scales, std::make_integer_sequence<int, kLaneDuos>());
  }

 private:
  /// weight = (biased code + bias) * scale + offset. Each has the low row's, then the high row's.
  /// Nested scales have a constant bias, which is left out.
  struct Scales {
    __half2 bias, scale, offset;
  };

  static constexpr bool kIntegers = L::kValues == formats::integer;
  static constexpr int kBias = kIntegers ? 1024 : 1024 + 128;

  /// Where a duo's codes start in their half of a word, once any two words that they lie in have
  /// been joined.
  __host__ __device__ static constexpr int start_of(int duo) {
    const int from = duo * L::kBits % 16;
    return from + L::kBits > 16 ? from - 8 : from;
  }

  /// Where in the mantissa they are put, so that they need no shift, or share one with a neighbour.
  /// With flat scales it may depend only on the row, since a bias is worked out for each.
  __host__ __device__ static constexpr int place_of(int duo) {
    if (!kIntegers || L::kBits == 8) return 0;
    if (L::kBits == 6) return start_of(duo) <= 4 ? start_of(duo) : 0;
    return duo % 2 * L::kBits;
  }
  static_assert(L::kNested || L::kBits != 6);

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
    return {__hadd2_rn(as_halves(zeros), negated<kBias, (kBias >> place_of(1))>()),
            as_halves(own[0]), as_halves(format_.shift == formats::offset ? shift : 0)};
  }

  __device__ void read_superblock(int slot) {
    const uint32_t* own = slots_ + slot * kTilePairs * pair_words();
    outer_ = L::kOffsets ? *reinterpret_cast<const uint2*>(own) : uint2{*own, 0};
  }

  [[nodiscard]] __device__ Scales nested_scales(const uint32_t* all_factors) const {
    using Factors = std::conditional_t<L::kPairFactorBytes == 4, uint32_t, uint16_t>;
    const uint32_t factors =
        reinterpret_cast<const Factors*>(all_factors)[lane_ / (4 / L::kGroups)];
    const auto times = [](uint32_t outer, const __half2& biased, const __half2& its_bias) {
      return __hmul2_rn(as_halves(outer), __hadd2_rn(biased, its_bias));
    };
    if constexpr (!L::kOffsets) {
      return {.scale = times(outer_.x, biased_bytes<0, 1>(factors), negated<1024 + 128>())};
    } else if constexpr (L::kFactorBits == 8) {
      return {.scale = times(outer_.x, biased_bytes<0, 2>(factors), negated<1024 + 128>()),
              .offset = times(outer_.y, biased_bytes<1, 3>(factors), negated<1024 + 128>())};
    } else {
      const uint32_t bytes = bits_of(biased_bytes<0, 1>(factors));
      return {.scale = times(outer_.x, biased_field<4, 0>(bytes), negated<1024>()),
              .offset = times(outer_.y, biased_field<4, 4>(bytes), negated<64>())};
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
      constexpr int kPlace = place_of(Duo);
      uint32_t word = words[kWord];
      // In each half, this word's high byte under the next one's low byte.
      if constexpr (kFrom != start_of(Duo)) word = __byte_perm(word, words[kWord + 1], 0x6341);
      constexpr int kShift = start_of(Duo) - kPlace;
      if constexpr (kShift > 0) word >>= kShift;
      if constexpr (kShift < 0) word <<= -kShift;
      return biased_field<L::kBits, kPlace>(word);
    }
  }

  /// `row` has the scales of the duo's row, in both halves.
  template <int Duo>
  __device__ static uint32_t weights(const uint32_t (&words)[L::kBits], const Scales& row) {
    __half2 values = biased_codes<Duo>(words);
    if constexpr (L::kNested) {
      values = __hadd2_rn(values, negated<(kBias >> place_of(Duo)) + L::kZero>());
    } else if constexpr (L::kValues != formats::e4m3) {
      values = __hadd2_rn(values, row.bias);
    }
    return bits_of(__hfma2(values, row.scale, row.offset));
  }

  template <int... Duo>
  __device__ static Duos scaled(const uint32_t (&words)[L::kBits], const Scales& scales,
                                std::integer_sequence<int, Duo...>) {
    Scales rows[2] = {};
    spread(scales.scale, rows[0].scale, rows[1].scale);
    if constexpr (!L::kNested) spread(scales.bias, rows[0].bias, rows[1].bias);
    if constexpr (!L::kNested || L::kOffsets) spread(scales.offset, rows[0].offset, rows[1].offset);
    return {{weights<Duo>(words, rows[Duo % 2])...}};
  }

  const PackedFormat& format_;
  int first_k_tile_;
  int lane_;
  // The lane's pair: in the first slot if scales are nested, or else where the tile's slot 0 would
  // be.
  const uint32_t* slots_;
  uint2 outer_ = {};  // the superblock's scales, and its offsets
};

/// A lane's weights of one k-tile, read from global memory.
__device__ inline Duos decode_k_tile(const PackedMatrix& matrix, int k_tiles, int tile, int k_tile,
                                     int lane) {
  const PackedPart& part = matrix.part_of(tile);
  const uint4* records = part.data + static_cast<size_t>(tile - part.first_tile) * part.tile_pieces;
  Duos duos;
  with_layout(part.format.decoder, [&]<class L>(L) {
    const int slot = slot_of(part.format.slot_reciprocal, 4 * k_tile);
    const uint4* slots = records + k_tiles * L::kRecordPieces + slot * part.format.slot_pieces;
    duos = Decoder<L>(part.format, slots, k_tile, lane)(records + k_tile * L::kRecordPieces, 0);
  });
  return duos;
}

}  // namespace cria::cuda
