#include "kernels/cuda/quantised/pack.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "cria/error.h"
#include "kernels/cuda/quantised/layout.h"

namespace cria::cuda {
namespace {

using Rows = std::span<const QuantisedRow, TilePacker::kRows>;

int decoder_for(const WeightFormat& format) {
  const auto* found = std::ranges::find_if(kDecoders, [&](const WeightFormat& known) {
    if (known.nested() || format.nested()) return known == format;
    return known.bits == format.bits && known.values == format.values &&
           format.group % known.group == 0 &&
           (format.values == formats::integer ||
            (format.zero == 0 && format.shift != formats::zero));
  });
  if (found != std::end(kDecoders)) return static_cast<int>(found - kDecoders);
  throw Error(ErrorCode::unsupported,
              fmt::format("the GPU cannot decode {}-bit weights with {} scales in groups of {}",
                          format.bits, format.nested() ? "these nested" : "these", format.group));
}

template <class L>
std::array<uint32_t, L::kBits> lane_words(const uint8_t* low_row, const uint8_t* high_row) {
  std::array<uint32_t, L::kBits> words{};
#pragma GCC unroll 16
  for (int duo = 0; duo < kLaneDuos; ++duo) {
    const uint8_t* codes = (duo % 2 == 0 ? low_row : high_row) + duo / 2 * 2;
    if constexpr (L::kValues == formats::iq4) {
      for (int column = 0; column < 2; ++column) {
        const int nibble = iq4_nibble(duo, column);
        words[nibble / 8] |= uint32_t{codes[column]} << nibble % 8 * 4;
      }
    } else {
      const uint32_t both = codes[0] | uint32_t{codes[1]} << 16;
      const int word = duo * L::kBits / 16;
      const int room = 16 - duo * L::kBits % 16;
      const uint32_t fitting = room < L::kBits ? both & 0x10001U * ((1U << room) - 1) : both;
      words[word] |= fitting << (16 - room);
      if (room < L::kBits) words[word + 1] |= (both ^ fitting) >> room;
    }
  }
  return words;
}

template <class L>
void pack_codes(Rows rows, int k_tile, std::byte* record) {
  std::byte* others = record + sizeof(uint32_t) * 32 * L::kFirstWords;
  for (int lane = 0; lane < 32; ++lane) {
    const size_t column = k_tile * kTileK + lane % 4 * kLaneColumns;
    std::array<uint32_t, L::kBits> words{};
    if (column < rows[0].codes.size()) {
      words =
          lane_words<L>(&rows[lane / 4].codes[column], &rows[kTilePairs + lane / 4].codes[column]);
    }
    const auto bytes = std::as_bytes(std::span(words));
    record = std::ranges::copy(bytes.first(sizeof(uint32_t) * L::kFirstWords), record).out;
    others = std::ranges::copy(bytes.last(sizeof(uint32_t) * L::kOtherWords), others).out;
  }
}

template <class L>
void pack_factors(Rows rows, int k_tile, std::byte* to) {
  const auto put = [&](int value) { *to++ = static_cast<std::byte>(value); };
  for (int pair = 0; pair < kTilePairs; ++pair) {
    for (int group = k_tile * L::kGroups; group < (k_tile + 1) * L::kGroups; ++group) {
      for (const QuantisedRow* row : {&rows[pair], &rows[kTilePairs + pair]}) {
        if constexpr (L::kFactorBits == 4) {
          put(row->scale_factors[group] | row->offset_factors[group] << 4);
        } else {
          put(row->scale_factors[group] + 128);
          if constexpr (L::kOffsets) put(row->offset_factors[group] + 128);
        }
      }
    }
  }
}

/// The kernels would take E4M3's NaN for a number.
void refuse_nan(Rows rows) {
  for (const QuantisedRow& row : rows) {
    uint8_t largest = 0;
    for (const uint8_t code : row.codes) largest = std::max<uint8_t>(largest, code & 0x7F);
    if (largest == 0x7F) throw Error(ErrorCode::invalid_checkpoint, "an FP8 weight is NaN");
  }
}

Bits16 scale_bits(float scale) {
  if (std::isfinite(scale) && std::fabs(scale) > kLargestF16) {
    throw Error(ErrorCode::unsupported,
                "a scale of quantised weights is too large for f16, in which the GPU decodes them");
  }
  return narrow_f16(scale);
}

}  // namespace

TilePacker::TilePacker(const WeightFormat& format, int columns)
    : format_(format), k_tiles_(ceil_div(columns, kTileK)) {
  packed_.decoder = decoder_for(format);
  with_layout(packed_.decoder, [&]<class L>(L) {
    packed_.record_pieces = L::kRecordPieces;
    packed_.stage_k_tiles = L::kStageKTiles;
  });
  const int words = format.shift == formats::none ? 1 : 2;
  packed_.slot_pieces = kTilePairs * words * static_cast<int>(sizeof(uint32_t)) / kPieceBytes;
  packed_.slot_columns =
      format.nested() ? WeightFormat::kSuperblock : std::min(format.group, columns);
  packed_.slot_reciprocal = UINT32_MAX / (packed_.slot_columns / kLaneColumns) + 1;
  packed_.shift = format.shift;
  packed_.negated_zeros = 0x10001U * narrow_f16(-static_cast<float>(format.zero));
}

/// Half a k-tile of padding may have a slot of its own.
int TilePacker::slots() const { return ceil_div(k_tiles_ * kTileK, packed_.slot_columns); }

size_t TilePacker::tile_bytes() const {
  return size_t{kPieceBytes} * (k_tiles_ * packed_.record_pieces + slots() * packed_.slot_pieces);
}

void TilePacker::pack(Rows rows, std::span<std::byte> tile) const {
  if (format_.values == formats::e4m3) refuse_nan(rows);
  const size_t record_bytes = size_t{kPieceBytes} * packed_.record_pieces;
  with_layout(packed_.decoder, [&]<class L>(L) {
    for (int k_tile = 0; k_tile < k_tiles_; ++k_tile) {
      std::byte* record = &tile[k_tile * record_bytes];
      pack_codes<L>(rows, k_tile, record);
      if constexpr (L::kNested) {
        pack_factors<L>(rows, k_tile, record + sizeof(uint32_t) * L::kCodeWords);
      }
    }
  });
  pack_slots(rows, tile.subspan(k_tiles_ * record_bytes));
}

void TilePacker::pack_slots(Rows rows, std::span<std::byte> to) const {
  // The kernels read E4M3's bits as an f16's, which is 256 times smaller.
  const float gain = format_.values == formats::e4m3 ? 256 : 1;
  std::byte* next = to.data();
  const auto put = [&](int pair, const auto& bits_of) {
    const Bits16 both[] = {bits_of(rows[pair]), bits_of(rows[kTilePairs + pair])};
    std::memcpy(next, both, sizeof(both));
    next += sizeof(both);
  };
  for (size_t slot = 0; slot < rows[0].scales.size(); ++slot) {
    for (int pair = 0; pair < kTilePairs; ++pair) {
      put(pair, [&](const QuantisedRow& row) { return scale_bits(gain * row.scales[slot]); });
      if (format_.shift == formats::none) continue;
      put(pair, [&](const QuantisedRow& row) {
        return narrow_f16(row.zeros.empty() ? row.offsets[slot]
                                            : -static_cast<float>(row.zeros[slot]));
      });
    }
  }
  std::fill(next, to.data() + to.size(), std::byte{0});
}

}  // namespace cria::cuda
