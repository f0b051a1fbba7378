// Each struct here is a block as it lies in the file. Its `decode` writes block `index` of a row.
// This is most of the time that a model takes to load, so every loop has a fixed count, which lets
// the compiler turn it into a few vector instructions.

#include "engine/checkpoint/gguf/blocks.h"

#include <array>
#include <bit>
#include <cstring>

#include "kernels/named_formats.h"

namespace cria::gguf {
namespace {

template <size_t Count>
using Bytes = std::array<uint8_t, Count>;

/// An f16 at any alignment.
struct Half {
  Bytes<2> bytes;

  [[nodiscard]] float value() const { return widen_f16(std::bit_cast<Bits16>(bytes)); }
};

/// The fields of `Bits` bits, in GGUF's order: each `Run` of bytes gives its bytes' lowest fields,
/// then their next ones, and so on. They are moved up by `Shift` bits.
template <int Bits, int Run, int Shift = 0, size_t Size>
Bytes<Size * 8 / Bits> fields(const Bytes<Size>& packed) {
  constexpr int kPerByte = 8 / Bits;
  Bytes<Size * kPerByte> result;
  for (size_t start = 0; start < Size; start += Run) {
    for (int field = 0; field < kPerByte; ++field) {
      for (size_t i = 0; i < Run; ++i) {
        result[start * kPerByte + field * Run + i] =
            (packed[start + i] >> (field * Bits) & ((1 << Bits) - 1)) << Shift;
      }
    }
  }
  return result;
}

/// `fields<1, 1, 4>`, from a table, since a run of one byte does not suit vectors.
Bytes<32> fifth_bits(const Bytes<4>& packed) {
  static constexpr auto kSpread = [] {
    std::array<Bytes<8>, 256> spread{};
    for (int byte = 0; byte < 256; ++byte) {
      for (int bit = 0; bit < 8; ++bit) spread[byte][bit] = (byte >> bit & 1) << 4;
    }
    return spread;
  }();
  Bytes<32> result;
  for (size_t i = 0; i < 4; ++i) std::memcpy(&result[8 * i], kSpread[packed[i]].data(), 8);
  return result;
}

template <size_t Count>
Bytes<Count> joined(const Bytes<Count>& low, const Bytes<Count>& high) {
  Bytes<Count> result;
  for (size_t i = 0; i < Count; ++i) result[i] = low[i] | high[i];
  return result;
}

/// Writes block `index`'s share of one of a row's arrays.
template <class Byte, size_t Count>
void put(std::vector<Byte>& out, size_t index, Bytes<Count> bytes, int addend = 0) {
  for (uint8_t& byte : bytes) byte += addend;
  std::memcpy(&out[index * Count], bytes.data(), Count);
}

/// Q4_0, and IQ4_NL, whose codes only mean other values.
struct Block4 {
  Half scale;
  Bytes<16> codes;

  void decode(QuantisedRow& row, size_t index) const {
    row.scales[index] = scale.value();
    put(row.codes, index, fields<4, 16>(codes));
  }
};

struct Block4Offset {
  Half scale, offset;
  Bytes<16> codes;

  void decode(QuantisedRow& row, size_t index) const {
    row.scales[index] = scale.value();
    row.offsets[index] = offset.value();
    put(row.codes, index, fields<4, 16>(codes));
  }
};

struct Block5 {
  Half scale;
  Bytes<4> high;
  Bytes<16> low;

  void decode(QuantisedRow& row, size_t index) const {
    row.scales[index] = scale.value();
    put(row.codes, index, joined(fields<4, 16>(low), fifth_bits(high)));
  }
};

struct Block5Offset {
  Half scale, offset;
  Bytes<4> high;
  Bytes<16> low;

  void decode(QuantisedRow& row, size_t index) const {
    row.scales[index] = scale.value();
    row.offsets[index] = offset.value();
    put(row.codes, index, joined(fields<4, 16>(low), fifth_bits(high)));
  }
};

struct Block8 {
  Half scale;
  Bytes<32> signed_codes;

  void decode(QuantisedRow& row, size_t index) const {
    row.scales[index] = scale.value();
    put(row.codes, index, signed_codes, formats::kQ8_0.zero);
  }
};

struct Superblock2 {
  Bytes<16> factors;
  Bytes<64> codes;
  Half scale, negated_offset;

  void decode(QuantisedRow& row, size_t index) const {
    row.scales[index] = scale.value();
    row.offsets[index] = -negated_offset.value();
    for (size_t i = 0; i < 16; ++i) {
      row.scale_factors[16 * index + i] = static_cast<int8_t>(factors[i] & 15);
      row.offset_factors[16 * index + i] = static_cast<int8_t>(factors[i] >> 4);
    }
    put(row.codes, index, fields<2, 32>(codes));
  }
};

struct Superblock3 {
  Bytes<32> high;
  Bytes<64> low;
  Bytes<8> factors_low;
  Bytes<4> factors_high;
  Half scale;

  void decode(QuantisedRow& row, size_t index) const {
    row.scales[index] = scale.value();
    put(row.scale_factors, index, joined(fields<4, 8>(factors_low), fields<2, 4, 4>(factors_high)),
        -32);
    put(row.codes, index, joined(fields<2, 32>(low), fields<1, 32, 2>(high)));
  }
};

/// How Q4_K and Q5_K start. Each of eight groups has two factors of 6 bits. Those of the first four
/// have a byte each, whose spare bits complete the nibbles of the last four.
struct SixBitScales {
  Half scale, negated_offset;
  Bytes<4> first_scales, first_offsets, last_pairs;

  void decode(QuantisedRow& row, size_t index) const {
    row.scales[index] = scale.value();
    row.offsets[index] = -negated_offset.value();
    put(row.scale_factors, index, factors(first_scales, 0));
    put(row.offset_factors, index, factors(first_offsets, 4));
  }

  [[nodiscard]] Bytes<8> factors(const Bytes<4>& first, int nibble_shift) const {
    Bytes<8> result;
    for (size_t i = 0; i < 4; ++i) {
      result[i] = first[i] & 63;
      result[i + 4] = (last_pairs[i] >> nibble_shift & 15) | first[i] >> 6 << 4;
    }
    return result;
  }
};

struct Superblock4 {
  SixBitScales scales;
  Bytes<128> codes;

  void decode(QuantisedRow& row, size_t index) const {
    scales.decode(row, index);
    put(row.codes, index, fields<4, 32>(codes));
  }
};

struct Superblock5 {
  SixBitScales scales;
  Bytes<32> high;
  Bytes<128> low;

  void decode(QuantisedRow& row, size_t index) const {
    scales.decode(row, index);
    put(row.codes, index, joined(fields<4, 32>(low), fields<1, 32, 4>(high)));
  }
};

struct Superblock6 {
  Bytes<128> low;
  Bytes<64> high;
  Bytes<16> signed_factors;
  Half scale;

  void decode(QuantisedRow& row, size_t index) const {
    row.scales[index] = scale.value();
    put(row.scale_factors, index, signed_factors);
    put(row.codes, index, joined(fields<4, 64>(low), fields<2, 32, 4>(high)));
  }
};

struct SuperblockIq4 {
  Half scale;
  Bytes<2> factors_high;
  Bytes<4> factors_low;
  Bytes<128> codes;

  void decode(QuantisedRow& row, size_t index) const {
    row.scales[index] = scale.value();
    put(row.scale_factors, index, joined(fields<4, 1>(factors_low), fields<2, 1, 4>(factors_high)),
        -32);
    put(row.codes, index, fields<4, 16>(codes));
  }
};

template <class Block>
[[gnu::flatten]] void decode_row(std::span<const uint8_t> blocks, QuantisedRow& row) {
  static_assert(alignof(Block) == 1);
  for (size_t index = 0; index < blocks.size() / sizeof(Block); ++index) {
    // A copy would halve the speed, since its loads would straddle the stores that made it.
    reinterpret_cast<const Block*>(blocks.data())[index].decode(row, index);
  }
}

constexpr BlockType kBlockTypes[] = {{"Q4_0", formats::kQ4_0, decode_row<Block4>},
                                     {"Q4_1", formats::kQ4_1, decode_row<Block4Offset>},
                                     {"Q5_0", formats::kQ5_0, decode_row<Block5>},
                                     {"Q5_1", formats::kQ5_1, decode_row<Block5Offset>},
                                     {"Q8_0", formats::kQ8_0, decode_row<Block8>},
                                     {"Q2_K", formats::kQ2_K, decode_row<Superblock2>},
                                     {"Q3_K", formats::kQ3_K, decode_row<Superblock3>},
                                     {"Q4_K", formats::kQ4_K, decode_row<Superblock4>},
                                     {"Q5_K", formats::kQ5_K, decode_row<Superblock5>},
                                     {"Q6_K", formats::kQ6_K, decode_row<Superblock6>},
                                     {"IQ4_NL", formats::kIq4Nl, decode_row<Block4>},
                                     {"IQ4_XS", formats::kIq4Xs, decode_row<SuperblockIq4>}};

}  // namespace

std::span<const BlockType> block_types() { return kBlockTypes; }

}  // namespace cria::gguf
