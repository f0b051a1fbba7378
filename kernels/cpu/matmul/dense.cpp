// The matmul on 16-bit weights. A tile is a few tokens, whose sums for one panel fill the
// registers. A panel is taken a chunk of columns at a time, which stays in the L1 cache for all of
// the tiles.

#include <algorithm>

#include "kernels/shapes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/dense.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/matmul/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileTokens = kRegisters == 32 ? 12 : 6;
constexpr int kChunkLines = (16 << 10) / kLineBytes;
// Far enough ahead to cover the latency of memory, and near enough to stay in the L1 cache.
constexpr size_t kPrefetchBytes = 4096;

/// [columns][tokens]
void stage_floats(const float* x, int columns, int index, int size, std::byte* tile) {
  float* to = reinterpret_cast<float*>(tile) + index;
  for (size_t k = 0; k < static_cast<size_t>(columns); ++k) to[k * size] = x[k];
}

// Each kind of product adds a line, which is two columns, to a tile's sums. `x` is the tile's
// inputs for those columns, of which a token has `kInputBytes`.

/// Widens the weights, which is exact.
template <Dtype Type>
struct Widened {
  static constexpr size_t kInputBytes = 2 * sizeof(float);

  static HWY_INLINE Vector weights_of(const std::byte* line, int column, int vector) {
    if constexpr (Type == Dtype::f16) {
      return load(reinterpret_cast<const hwy::float16_t*>(line) + column * kPanelRows +
                  vector * kLanes);
    }
    const Words pairs = load_words(line, vector);
    return hn::BitCast(kFloats, column == 0 ? hn::ShiftLeft<16>(pairs)
                                            : hn::And(pairs, hn::Set(kWords, -0x10000)));
  }

  template <int Tokens>
  static HWY_INLINE void add(const std::byte* line, const std::byte* x, PanelSums (&sums)[Tokens]) {
#pragma GCC unroll 2
    for (int column = 0; column < 2; ++column) {
      const Vector low = weights_of(line, column, 0);
      const Vector high = weights_of(line, column, 1);
#pragma GCC unroll 12
      for (int token = 0; token < Tokens; ++token) {
        const Vector input = broadcast(reinterpret_cast<const float*>(x)[column * Tokens + token]);
        sums[token].vectors[0] = hn::MulAdd(low, input, sums[token].vectors[0]);
        sums[token].vectors[1] = hn::MulAdd(high, input, sums[token].vectors[1]);
      }
    }
  }
};

#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
/// [pairs of columns][tokens][2], in bf16.
void stage_pairs(const float* x, int columns, int index, int size, std::byte* tile) {
  constexpr int kRun = 64;
  uint32_t* to = reinterpret_cast<uint32_t*>(tile) + index;
  for (int first = 0; first < columns; first += kRun) {
    const int count = std::min(kRun, columns - first);
    Bits16 rounded[kRun];
    for (int k = 0; k < count; ++k) rounded[k] = narrow_bf16(x[first + k]);
    for (int k = 0; k < count; k += 2, to += size) std::memcpy(to, &rounded[k], sizeof(uint32_t));
  }
}

/// Twice the products for each instruction, with inputs rounded to bf16. The instruction is
/// spelled out because Highway has no target for it alone.
struct PairDot {
  static constexpr size_t kInputBytes = 2 * sizeof(Bits16);

  template <int Tokens>
  static HWY_INLINE void add(const std::byte* line, const std::byte* x, PanelSums (&sums)[Tokens]) {
    const Words weights[kPanelVectors] = {load_words(line, 0), load_words(line, 1)};
#pragma GCC unroll 12
    for (int token = 0; token < Tokens; ++token) {
      const Words input = broadcast_word(x + token * kInputBytes);
#pragma GCC unroll 2
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        auto sum = sums[token].vectors[vector].raw;
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(weights[vector].raw), "v"(input.raw));
        sums[token].vectors[vector].raw = sum;
      }
    }
  }
};
#endif

/// Some lines of a panel, and the prefetching of what follows them. Each tile prefetches its share,
/// so that memory is busy all through the arithmetic.
struct Chunk {
  const std::byte* weights;
  int first_line;
  int lines;
  const std::byte* ahead;
  size_t pace;  ///< Bytes to prefetch for each line multiplied.
};

template <class Product, int Tokens = kTileTokens>
void multiply_tile(Chunk& chunk, const std::byte* x, int tokens, PanelSums* totals) {
  if constexpr (Tokens > 1) {
    if (tokens < Tokens) return multiply_tile<Product, Tokens - 1>(chunk, x, tokens, totals);
  }
  PanelSums sums[Tokens];
#pragma GCC unroll 12
  for (int token = 0; token < Tokens; ++token) {
    for (int i = 0; i < kPanelVectors; ++i) sums[token].vectors[i] = totals[token].vectors[i];
  }

  constexpr size_t kStepBytes = Tokens * Product::kInputBytes;
  const std::byte* ahead = chunk.ahead;
  const std::byte* end = chunk.weights + chunk.lines * kLineBytes;
  x += chunk.first_line * kStepBytes;
  for (const std::byte* line = chunk.weights; line != end; line += kLineBytes, x += kStepBytes) {
    for (size_t at = 0; at < kLineBytes; at += kCacheLineBytes) __builtin_prefetch(ahead + at);
    ahead += chunk.pace;
    Product::add(line, x, sums);
  }
  chunk.ahead = ahead;

#pragma GCC unroll 12
  for (int token = 0; token < Tokens; ++token) {
    for (int i = 0; i < kPanelVectors; ++i) totals[token].vectors[i] = sums[token].vectors[i];
  }
}

template <class Product>
void multiply(const Matrix& matrix, int first_panel, int end_panel, const Tiles& x,
              const MatmulOutput& out) {
  const int lines = matrix.columns / 2;
  const int tiles = ceil_div(x.tokens, x.tile_tokens);
  const size_t lead = kPrefetchBytes + (tiles > 1 ? std::min(kChunkLines, lines) * kLineBytes : 0);
  PanelSums sums[kMostPassTokens];
  for (int panel = first_panel; panel < end_panel; ++panel) {
    std::fill_n(sums, x.tokens, PanelSums{broadcast(0), broadcast(0)});
    for (int line = 0; line < lines; line += kChunkLines) {
      const std::byte* weights = matrix.panel(panel) + line * kLineBytes;
      Chunk chunk{weights, line, std::min(kChunkLines, lines - line), weights + lead,
                  static_cast<size_t>(ceil_div(kLineBytes, tiles))};
      for (int token = 0; token < x.tokens; token += x.tile_tokens) {
        multiply_tile<Product>(chunk, x.at(token), x.size_at(token), sums + token);
      }
    }
    write_sums(matrix, panel, sums, x.tokens, out);
  }
}

}  // namespace

int rows_in_panel() { return kPanelRows; }

Method choose_dense(const Matrix& matrix, [[maybe_unused]] const Rounding& rounding) {
#if HWY_ARCH_X86_64 && HWY_TARGET <= HWY_AVX3
  if (matrix.dtype == Dtype::bf16 && rounding.to_bf16) {
    return {kTileTokens, matrix.columns * sizeof(Bits16), stage_pairs, multiply<PairDot>};
  }
#endif
  return {
      kTileTokens, matrix.columns * sizeof(float), stage_floats,
      matrix.dtype == Dtype::f16 ? multiply<Widened<Dtype::f16>> : multiply<Widened<Dtype::bf16>>};
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(rows_in_panel);
HWY_EXPORT(choose_dense);

int panel_rows() { return HWY_DYNAMIC_DISPATCH(rows_in_panel)(); }

Method dense_method(const Matrix& matrix, const Rounding& rounding) {
  return HWY_DYNAMIC_DISPATCH(choose_dense)(matrix, rounding);
}

}  // namespace cria::cpu
#endif
