// The matmul on quantised weights. A block of a panel is decoded into registers once, and then
// meets each token of a tile, whose sums stay in the L1 cache. So one kernel serves any number of
// tokens.

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/quantised.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/matmul/blocks-inl.h"
#include "kernels/cpu/matmul/byte_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {
namespace {

using Values = WeightFormat::Values;

// Enough to make decoding cheap, and few enough that a tile's inputs stay in the L2 cache.
constexpr int kTileTokens = 48;
// Far enough ahead to cover the latency of memory, and near enough to stay in the L1 cache.
constexpr size_t kPrefetchBytes = 4096;

/// Asks for the bytes that lie a fixed distance ahead of a reader.
class Prefetcher {
 public:
  explicit Prefetcher(const std::byte* start) : next_(start) {}

  HWY_INLINE void follow(const BlockReader& reader) {
    for (; next_ < reader.position() + kPrefetchBytes; next_ += kCacheLineBytes) {
      __builtin_prefetch(next_);
    }
  }

 private:
  const std::byte* next_;
};

/// `Kernel::add` adds the products of a panel and a tile to their sums.
template <class Kernel>
void multiply(const Matrix& matrix, int first_panel, int end_panel, const Tiles& x,
              const MatmulOutput& out) {
  PanelSums sums[kTileTokens];
  for (int token = 0; token < x.tokens && first_panel < end_panel; token += x.tile_tokens) {
    const int tokens = x.size_at(token);
    Prefetcher prefetcher(matrix.panel(first_panel));
    for (int panel = first_panel; panel < end_panel; ++panel) {
      std::fill_n(sums, tokens, PanelSums{broadcast(0), broadcast(0)});
      prefetcher = Kernel::add(matrix, panel, x.at(token), tokens, sums, prefetcher);
      write_sums(matrix, panel, sums, tokens, out.from(token, 0));
    }
  }
}

// Inputs in fp32.

Vector widen_e4m3(Words codes) {
  const Words magnitude = hn::And(codes, hn::Set(kWords, 0x7F));
  const auto is = [](auto mask) HWY_ATTR { return hn::RebindMask(kFloats, mask); };
  Vector value =
      hn::BitCast(kFloats, hn::Add(hn::ShiftLeft<20>(magnitude), hn::Set(kWords, (127 - 7) << 23)));
  value = hn::IfThenElse(is(hn::Lt(magnitude, hn::Set(kWords, 8))),
                         hn::Mul(hn::ConvertTo(kFloats, magnitude), broadcast(0x1p-9F)), value);
  value = hn::IfThenElse(is(hn::Eq(magnitude, hn::Set(kWords, 0x7F))), broadcast(NAN), value);
  return hn::CopySignToAbs(value, hn::BitCast(kFloats, hn::ShiftLeft<24>(codes)));
}

/// Half a group of 16, which is what a token meets at once.
constexpr int kRunColumns = 8;

/// Calls visit(first column, vector, weights) for each run of a panel's columns, in order.
template <int Groups, class Visit>
HWY_INLINE void widen_groups(const Matrix& matrix, int panel, Prefetcher& prefetcher,
                             const Visit& visit) {
  const WeightFormat& format = *matrix.format;
  const auto quad_of = [&](const std::byte* lines, int quad, int vector) HWY_ATTR {
    if (format.bits == 8) return read_quad<8>(lines, quad, vector);
    if (format.values == Values::iq4) return look_up_iq4(read_quad<4>(lines, quad, vector));
    if constexpr (Groups == 1) {
      return format.bits == 4 ? read_quad<4>(lines, quad, vector)
                              : read_quad<5>(lines, quad, vector);
    }
    if (format.bits == 6) return read_quad<6>(lines, quad, vector);
    return format.bits == 3 ? read_quad<3>(lines, quad, vector) : read_quad<2>(lines, quad, vector);
  };

  BlockReader reader(matrix, panel, format.values == Values::iq4 ? kIq4Excess : 0);
  GroupScales scales[Groups][kPanelVectors] = {};
  for (int column = 0; column < matrix.columns; column += kBlockColumns) {
    const std::byte* lines = reader.read(column, scales);
    prefetcher.follow(reader);
#pragma GCC unroll 1
    for (int run = 0; run < kBlockColumns / kRunColumns * kPanelVectors; ++run) {
      const int first = run / kPanelVectors * kRunColumns;
      const int vector = run % kPanelVectors;
      const GroupScales& group = scales[first * Groups / kBlockColumns][vector];
      const Words quads[] = {quad_of(lines, first / 4, vector),
                             quad_of(lines, first / 4 + 1, vector)};
      Vector weights[kRunColumns];
#pragma GCC unroll 8
      for (int k = 0; k < kRunColumns; ++k) {
        const Words codes =
            hn::And(hn::ShiftRightSame(quads[k / 4], k % 4 * 8), hn::Set(kWords, 0xFF));
        const Vector values =
            format.values == Values::e4m3 ? widen_e4m3(codes) : hn::ConvertTo(kFloats, codes);
        weights[k] = hn::MulAdd(values, group.scale, group.offset);
      }
      visit(column + first, vector, weights);
    }
  }
}

template <class Visit>
HWY_INLINE void widen_panel(const Matrix& matrix, int panel, Prefetcher& prefetcher,
                            const Visit& visit) {
  if (matrix.format->group < kBlockColumns)
    return widen_groups<2>(matrix, panel, prefetcher, visit);
  widen_groups<1>(matrix, panel, prefetcher, visit);
}

/// [runs][tokens][kRunColumns]
void stage_runs(const float* x, int columns, int index, int size, std::byte* tile) {
  for (size_t k = 0; k < static_cast<size_t>(columns); k += kRunColumns) {
    std::copy_n(x + k, kRunColumns,
                reinterpret_cast<float*>(tile) + k * size + index * kRunColumns);
  }
}

struct FloatKernel {
  static Prefetcher add(const Matrix& matrix, int panel, const std::byte* tile, int tokens,
                        PanelSums* sums, Prefetcher prefetcher) {
    const auto add_run = [&](size_t column, int vector, const Vector* weights) HWY_ATTR {
      const float* x = reinterpret_cast<const float*>(tile) + column * tokens;
      for (int token = 0; token < tokens; ++token, x += kRunColumns) {
        Vector sum = hn::Mul(weights[0], broadcast(x[0]));
#pragma GCC unroll 8
        for (int k = 1; k < kRunColumns; ++k) sum = hn::MulAdd(weights[k], broadcast(x[k]), sum);
        sums[token].vectors[vector] = hn::Add(sums[token].vectors[vector], sum);
      }
    };
    widen_panel(matrix, panel, prefetcher, add_run);
    return prefetcher;
  }
};

// Inputs in 8 bits.
#if CRIA_HAS_BYTE_DOT

/// A token's inputs for one block, each `scale` times its code.
struct RoundedBlock {
  int8_t codes[kBlockColumns];
  float scale;
  // Of the rounded inputs, for the weights' offsets.
  float sum;
  float half_sums[2];
};

/// [blocks][tokens]
void stage_rounded(const float* x, int columns, int index, int size, std::byte* tile) {
  constexpr int kVectors = kBlockColumns / kLanes;
  RoundedBlock* block = reinterpret_cast<RoundedBlock*>(tile) + index;
  for (const float* end = x + columns; x != end; x += kBlockColumns, block += size) {
    Vector largest = broadcast(0);
    bool finite = true;
    for (int i = 0; i < kVectors; ++i) {
      largest = hn::Max(largest, hn::Abs(load(x + i * kLanes)));
      finite &= hn::AllTrue(kFloats, hn::IsFinite(load(x + i * kLanes)));
    }
    // The floor keeps the inverse finite. A NaN scale passes a bad input on to the result.
    const float scale = finite ? std::max(max_of(largest), 0x1p-100F) / 127 : NAN;
    Vector halves[2] = {broadcast(0), broadcast(0)};
    for (int i = 0; i < kVectors; ++i) {
      const Vector codes = hn::Round(hn::Mul(load(x + i * kLanes), broadcast(1 / scale)));
      const hn::Rebind<int8_t, Floats> bytes;
      hn::StoreU(hn::DemoteTo(bytes, hn::NearestInt(codes)), bytes, block->codes + i * kLanes);
      halves[2 * i / kVectors] = hn::Add(halves[2 * i / kVectors], codes);
    }
    const float sums[2] = {sum_of(halves[0]), sum_of(halves[1])};
    block->scale = scale;
    block->sum = scale * (sums[0] + sums[1]);
    for (int half = 0; half < 2; ++half) block->half_sums[half] = scale * sums[half];
  }
}

template <class Dot, int Bits, bool Iq4 = false>
struct IntegerKernel {
  static constexpr int kGroups = Bits == 2 || Bits == 3 || Bits == 6 ? 2 : 1;
  static constexpr int kGroupQuads = kBlockQuads / kGroups;
  static constexpr int kDecodedBits = Iq4 ? 8 : Bits;
  static constexpr bool kSigned = Dot::kSigned && kDecodedBits == 8;
  /// Vectors of rows whose codes the registers hold at once.
  static constexpr int kAtOnce = kRegisters == 32 ? kPanelVectors : 1;

  static HWY_INLINE Words decode(const std::byte* lines, int quad, int vector) {
    Words codes = read_quad<Bits>(lines, quad, vector);
    if constexpr (Iq4) codes = look_up_iq4(codes);
    return kSigned ? hn::Xor(codes, hn::Set(kWords, static_cast<int32_t>(0x80808080U))) : codes;
  }

  static HWY_INLINE Vector add_block(Vector sum, const Words* codes, const RoundedBlock& x,
                                     const GroupScales (&scales)[kGroups][kPanelVectors],
                                     int vector) {
    Vector products = broadcast(0);
#pragma GCC unroll 2
    for (int group = 0; group < kGroups; ++group) {
      const GroupScales& rows = scales[group][vector];
      const int quad = group * kGroupQuads;
      const Vector dot = hn::ConvertTo(
          kFloats, Dot::template sum<kDecodedBits, kGroupQuads>(codes + quad, x.codes + 4 * quad));
      products = group == 0 ? hn::Mul(dot, rows.scale) : hn::MulAdd(dot, rows.scale, products);
      sum = hn::MulAdd(rows.offset, broadcast(kGroups == 1 ? x.sum : x.half_sums[group]), sum);
    }
    return hn::MulAdd(products, broadcast(x.scale), sum);
  }

  static Prefetcher add(const Matrix& matrix, int panel, const std::byte* tile, int tokens,
                        PanelSums* HWY_RESTRICT sums, Prefetcher prefetcher) {
    const auto* x = reinterpret_cast<const RoundedBlock*>(tile);
    BlockReader reader(matrix, panel, (Iq4 ? kIq4Excess : 0) - (kSigned ? 128 : 0));
    GroupScales scales[kGroups][kPanelVectors] = {};
    for (int column = 0; column < matrix.columns; column += kBlockColumns, x += tokens) {
      const std::byte* lines = reader.read(column, scales);
      prefetcher.follow(reader);
#pragma GCC unroll 2
      for (int first = 0; first < kPanelVectors; first += kAtOnce) {
        Words codes[kAtOnce][kBlockQuads];
#pragma GCC unroll 16
        for (int i = 0; i < kAtOnce * kBlockQuads; ++i) {
          codes[i / kBlockQuads][i % kBlockQuads] =
              decode(lines, i % kBlockQuads, first + i / kBlockQuads);
        }
        for (int token = 0; token < tokens; ++token) {
#pragma GCC unroll 2
          for (int i = 0; i < kAtOnce; ++i) {
            Vector& sum = sums[token].vectors[first + i];
            sum = add_block(sum, codes[i], x[token], scales, first + i);
          }
        }
      }
    }
    return prefetcher;
  }
};

template <class Dot>
auto integer_multiply(const WeightFormat& format) {
  switch (format.bits) {
    case 2:
      return multiply<IntegerKernel<Dot, 2>>;
    case 3:
      return multiply<IntegerKernel<Dot, 3>>;
    case 4:
      return format.values == Values::iq4 ? multiply<IntegerKernel<Dot, 4, true>>
                                          : multiply<IntegerKernel<Dot, 4>>;
    case 5:
      return multiply<IntegerKernel<Dot, 5>>;
    case 6:
      return multiply<IntegerKernel<Dot, 6>>;
    default:
      return multiply<IntegerKernel<Dot, 8>>;
  }
}

#endif

}  // namespace

Method choose_quantised(const Matrix& matrix, [[maybe_unused]] const Rounding& rounding) {
#if CRIA_HAS_BYTE_DOT
  if (rounding.to_int8 && matrix.format->values != Values::e4m3) {
    Method method{kTileTokens, matrix.columns / kBlockColumns * sizeof(RoundedBlock), stage_rounded,
                  integer_multiply<DotProduct>(*matrix.format)};
#if HWY_ARCH_X86_64
    if (!rounding.int8_dot_product) method.multiply = integer_multiply<PairSums>(*matrix.format);
#endif
    return method;
  }
#endif
  return {kTileTokens, matrix.columns * sizeof(float), stage_runs, multiply<FloatKernel>};
}

void widen_row(const Matrix& matrix, int row, float* weights) {
  const int panel = row / kPanelRows;
  Prefetcher prefetcher(matrix.panel(panel));
  widen_panel(matrix, panel, prefetcher, [&](int first, int vector, const Vector* run) HWY_ATTR {
    if (vector != row % kPanelRows / kLanes) return;
    for (int k = first; k < first + kRunColumns; ++k) {
      float lanes[kLanes];
      store(run[k - first], lanes);
      weights[matrix.column_order.empty() ? k : matrix.column_order[k]] = lanes[row % kLanes];
    }
  });
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(choose_quantised);
HWY_EXPORT(widen_row);

Method quantised_method(const Matrix& matrix, const Rounding& rounding) {
  return HWY_DYNAMIC_DISPATCH(choose_quantised)(matrix, rounding);
}

void read_quantised_row(const Matrix& matrix, int row, float* weights) {
  HWY_DYNAMIC_DISPATCH(widen_row)(matrix, row, weights);
}

}  // namespace cria::cpu
#endif
