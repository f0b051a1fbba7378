// A matmul in the manner of BLIS, on 16-bit weights that are widened to fp32 as they are loaded. A
// panel is 4 rows of weights, a tile is the sums of a panel by a few tokens, held in registers, and
// a block is the rows or tokens that stay in the processor's caches while they are reused.

#include "kernels/cpu/matmul/matmul.h"

#include <algorithm>

#include "kernels/shapes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul/matmul.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {
namespace {

// The register tile: its sums, its tokens and one row of weights fill 16 or 32 registers.
constexpr int kTileRows = 4;
constexpr int kTileTokens = kLanes == 16 ? 6 : 3;
// Tokens that stay in the caches while the weights pass by.
constexpr int kBlockTokens = 192;
constexpr int kMostBlockRows = 32;
// Up to this many tiles of tokens, widening the weights again for each beats a pass of its own.
constexpr int kMostUnwidenedTiles = 8;
// Far enough ahead to cover the latency of memory, and near enough to stay in the L1 cache.
constexpr size_t kPrefetchBytes = 1024;

/// As many rows of weights as stay in the L2 cache once widened, while every token uses them.
constexpr int rows_in_block(int columns, int tokens) {
  constexpr int kBlockFloats = 24 << 10;
  // With few tokens, a long block would only push the prefetched weights out of the L1 cache.
  const int most = std::clamp(tokens / 8, 1, kMostBlockRows / kTileRows);
  return kTileRows * std::clamp(kBlockFloats / columns / kTileRows, 1, most);
}

template <class Weight>
struct Panel {
  const Weight* rows[kTileRows];  ///< Past the matrix's end, its last row again.
  int valid_rows;
  int columns;
};

/// Prefetches the weights at an even pace, so that memory is busy during the arithmetic. The
/// hardware's prefetcher loses track of four short rows read side by side.
struct Lookahead {
  const char* next;
  size_t pace;  ///< Bytes to move on by, each time that a tile takes another vector of columns.

  HWY_INLINE void advance() {
    for (size_t line = 0; line < kTileRows * kLanes * sizeof(Bits16); line += 64) {
      __builtin_prefetch(next + line);
    }
    next += pace;
  }

  /// Touches every 4 KiB of the `bytes` that lie well ahead, so that no prefetch has to wait for
  /// its address to be translated.
  HWY_INLINE void warm_tlb(size_t bytes) const {
    constexpr size_t kTlbEntryBytes = 4096;
    for (size_t at = 0; at < bytes; at += kTlbEntryBytes)
      __builtin_prefetch(next + 8 * kTlbEntryBytes + at, 0, 2);
  }
};

template <int Tokens, class Weight>
HWY_INLINE void multiply_tile(const Panel<Weight>& panel, const float* x, const MatmulOutput& out,
                              Lookahead& lookahead) {
  Vector sums[kTileRows][Tokens];
  for (auto& row : sums) std::fill_n(row, Tokens, broadcast(0));

  const int columns = panel.columns;
  const auto add_products = [&](int k, int count) HWY_ATTR {
    Vector inputs[Tokens];
#pragma GCC unroll 8
    for (int token = 0; token < Tokens; ++token) {
      inputs[token] = load_some(x + static_cast<size_t>(token) * columns + k, count);
    }
#pragma GCC unroll 8
    for (int row = 0; row < kTileRows; ++row) {
      const Vector weights = load_some(panel.rows[row] + k, count);
#pragma GCC unroll 8
      for (int token = 0; token < Tokens; ++token) {
        sums[row][token] = hn::MulAdd(weights, inputs[token], sums[row][token]);
      }
    }
  };

  int k = 0;
  for (; k + kLanes <= columns; k += kLanes) {
    lookahead.advance();
    add_products(k, kLanes);
  }
  if (k < columns) add_products(k, columns - k);

#pragma GCC unroll 8
  for (int token = 0; token < Tokens; ++token) {
    float totals[kTileRows];
    sum_each(sums[0][token], sums[1][token], sums[2][token], sums[3][token], totals);
    for (float& total : totals) total *= out.multiplier;
    float* elements = out.data + token * out.stride;
    const auto write = [&](int rows) {
      for (int row = 0; out.accumulate && row < rows; ++row) totals[row] += elements[row];
      for (int row = 0; row < rows; ++row) elements[row] = totals[row];
    };
    // A constant count makes each loop one instruction.
    HWY_LIKELY(panel.valid_rows == kTileRows) ? write(kTileRows) : write(panel.valid_rows);
  }
}

/// Multiplies each panel by the first tokens: as many as a tile holds. They stay in the L1 cache.
template <int Tokens = kTileTokens, class Weight>
void multiply_rows(const Weight* weights, int rows, int columns, const float* x, int tokens,
                   MatmulOutput out, Lookahead& shared_lookahead) {
  if constexpr (Tokens > 1) {
    if (tokens < Tokens)
      return multiply_rows<Tokens - 1>(weights, rows, columns, x, tokens, out, shared_lookahead);
  }
  Lookahead lookahead = shared_lookahead;  // so that it stays in registers
  for (int first = 0; first < rows; first += kTileRows, out.data += kTileRows) {
    Panel<Weight> panel{{}, std::min(kTileRows, rows - first), columns};
    for (int row = 0; row < kTileRows; ++row) {
      panel.rows[row] = weights + static_cast<size_t>(std::min(first + row, rows - 1)) * columns;
    }
    // More rows than a block's are read once, straight through, at the speed of memory.
    if (rows > kMostBlockRows) lookahead.warm_tlb(kTileRows * sizeof(Weight) * columns);
    multiply_tile<Tokens>(panel, x, out, lookahead);
  }
  shared_lookahead = lookahead;
}

template <class Weight>
void widen_all(const Weight* weights, int count, float* to) {
  for (int i = 0; i < count; i += kLanes)
    store_some(load_some(weights + i, count - i), to + i, count - i);
}

template <class Weight>
void multiply_as(const Matrix& matrix, const float* x, int tokens, const MatmulOutput& out,
                 float* scratch) {
  const size_t columns = matrix.columns;
  const auto lookahead_after = [&](const Weight* rows, int count, int tiles) {
    return Lookahead{reinterpret_cast<const char*>(rows + count * columns) + kPrefetchBytes,
                     static_cast<size_t>(ceil_div(kTileRows * kLanes * sizeof(Weight), tiles))};
  };
  const auto* all = reinterpret_cast<const Weight*>(matrix.data);
  if (tokens <= kTileTokens) {
    // No weight is read twice, so there is no need for blocks.
    Lookahead lookahead = lookahead_after(all, kTileRows, 1);
    for (const char* line = reinterpret_cast<const char*>(all); line < lookahead.next; line += 64)
      __builtin_prefetch(line);
    return multiply_rows(all, matrix.rows, matrix.columns, x, tokens, out, lookahead);
  }

  const int block_rows = rows_in_block(matrix.columns, tokens);
  for (int begin = 0; begin < tokens; begin += kBlockTokens) {
    const int end = std::min(begin + kBlockTokens, tokens);
    const int tiles = ceil_div(end - begin, kTileTokens);

    for (int first = 0; first < matrix.rows; first += block_rows) {
      const Weight* weights = all + first * columns;
      const int rows = std::min(block_rows, matrix.rows - first);
      Lookahead lookahead = lookahead_after(weights, rows, tiles);
      const auto multiply_block = [&](const auto* block) HWY_ATTR {
        for (int token = begin; token < end; token += kTileTokens) {
          multiply_rows(block, rows, matrix.columns, x + token * columns, end - token,
                        out.from(token * out.stride + first), lookahead);
        }
      };
      // Widening is exact, so doing it once for many tiles changes no result.
      if (tiles > kMostUnwidenedTiles) {
        widen_all(weights, rows * matrix.columns, scratch);
        multiply_block(scratch);
      } else {
        multiply_block(weights);
      }
    }
  }
}

}  // namespace

void multiply(const Matrix& matrix, const float* x, int tokens, const MatmulOutput& out,
              float* scratch) {
  if (matrix.dtype == Dtype::f16) {
    multiply_as<hwy::float16_t>(matrix, x, tokens, out, scratch);
  } else {
    multiply_as<hwy::bfloat16_t>(matrix, x, tokens, out, scratch);
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(multiply);

void matmul(ThreadPool& pool, std::span<const Matrix> parts, const float* x, int tokens,
            const MatmulOutput& out) {
  int rows = 0;
  for (const Matrix& part : parts) rows += part.rows;
  // Each thread starts with a long run of rows, since every start stalls on memory. Two rounds of
  // shorter ones even out a slow thread.
  constexpr int kRoundStarts[] = {0, 12, 15, 16, 16};  // in sixteenths
  constexpr int kRowMultiple = 8;
  const int threads = pool.size();
  const int tasks = 3 * threads;
  const auto first_row = [&](int task) {
    const int* round = &kRoundStarts[task / threads];
    const int64_t share = round[0] * threads + (round[1] - round[0]) * (task % threads);
    return std::min(round_up(static_cast<int>(rows * share / (16 * threads)), kRowMultiple), rows);
  };
  const int columns = parts.front().columns;
  const size_t scratch_bytes =
      sizeof(float) * columns * HWY_STATIC_DISPATCH(rows_in_block)(columns, tokens);

  pool.run(tasks, scratch_bytes, [&](int task, std::byte* scratch) {
    int offset = 0;
    for (const Matrix& part : parts) {
      const int first = std::max(first_row(task) - offset, 0);
      const int end = std::min(first_row(task + 1) - offset, part.rows);
      if (first < end) {
        const Matrix share{part.data + static_cast<size_t>(first) * part.columns, part.dtype,
                           end - first, part.columns};
        HWY_DYNAMIC_DISPATCH(multiply)(share, x, tokens, out.from(offset + first),
                                       reinterpret_cast<float*>(scratch));
      }
      offset += part.rows;
    }
    if (out.bias == nullptr) return;
    const int end = first_row(task + 1);
    for (int token = 0; token < tokens; ++token) {
      float* sums = out.data + token * out.stride;
      for (int row = first_row(task); row < end; ++row) sums[row] += out.multiplier * out.bias[row];
    }
  });
}

}  // namespace cria::cpu
#endif
