#include "kernels/cpu/matmul.h"

#include <algorithm>

#include "kernels/shapes.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/matmul.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {
namespace {

// The register tile: its sums, its tokens and one row of weights fill 16 or 32 registers.
constexpr int kTileRows = 4;
constexpr int kTileTokens = kLanes == 16 ? 6 : 3;
// Tokens that stay in the L2 cache while the weights pass by.
constexpr int kBlockTokens = 48;
// Far enough ahead to cover the latency of memory, and near enough to stay in the L1 cache.
constexpr size_t kPrefetchBytes = 2048;

template <class Weight>
struct Panel {
  const Weight* rows[kTileRows];  ///< Past the matrix's end, its last row again.
  int valid_rows;
  int columns;
};

template <int Tokens, class Weight>
HWY_INLINE void multiply_tile(const Panel<Weight>& panel, const float* x, const MatmulOutput& out) {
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

  // The hardware's prefetcher loses track of four short rows read side by side.
  const auto* ahead = reinterpret_cast<const char*>(panel.rows[kTileRows - 1] + columns);
  int k = 0;
  for (; k + kLanes <= columns; k += kLanes) {
    if constexpr (sizeof(Weight) == sizeof(Bits16)) {
      for (size_t line = 0; line < kTileRows * kLanes * sizeof(Weight); line += 64) {
        __builtin_prefetch(ahead + kPrefetchBytes + k * kTileRows * sizeof(Weight) + line);
      }
    }
    add_products(k, kLanes);
  }
  if (k < columns) add_products(k, columns - k);

#pragma GCC unroll 8
  for (int token = 0; token < Tokens; ++token) {
#pragma GCC unroll 8
    for (int row = 0; row < kTileRows; ++row) {
      if (row >= panel.valid_rows) continue;
      float& element = out.data[token * out.stride + row];
      const float sum = sum_of(sums[row][token]);
      element = out.accumulate ? element + sum : sum;
    }
  }
}

/// Covers `tokens` with the widest tiles that fit.
template <int Tokens = kTileTokens, class Weight>
void multiply_panel(const Panel<Weight>& panel, const float* x, int tokens, MatmulOutput out) {
  for (; tokens >= Tokens; tokens -= Tokens) {
    multiply_tile<Tokens>(panel, x, out);
    x += static_cast<size_t>(Tokens) * panel.columns;
    out.data += Tokens * out.stride;
  }
  if constexpr (Tokens > 1) {
    if (tokens > 0) multiply_panel<Tokens - 1>(panel, x, tokens, out);
  }
}

template <class Weight>
Panel<float> widen_panel(const Panel<Weight>& panel, float* scratch) {
  Panel<float> wide{{}, panel.valid_rows, panel.columns};
  for (int row = 0; row < kTileRows; ++row) {
    float* to = scratch + static_cast<size_t>(row) * round_up(panel.columns, kLanes);
    for (int k = 0; k < panel.columns; k += kLanes) {
      __builtin_prefetch(panel.rows[row] + kTileRows * panel.columns + k, 0, 2);
      store(load_some(panel.rows[row] + k, panel.columns - k), to + k);
    }
    wide.rows[row] = to;
  }
  return wide;
}

template <class Weight>
void multiply_as(const Matrix& matrix, const float* x, int tokens, const MatmulOutput& out,
                 float* scratch) {
  const auto* weights = reinterpret_cast<const Weight*>(matrix.data);
  const size_t columns = matrix.columns;
  for (int token = 0; token < tokens; token += kBlockTokens) {
    const int block = std::min(kBlockTokens, tokens - token);
    for (int first = 0; first < matrix.rows; first += kTileRows) {
      Panel<Weight> panel{{}, std::min(kTileRows, matrix.rows - first), matrix.columns};
      for (int row = 0; row < kTileRows; ++row) {
        panel.rows[row] = weights + std::min(first + row, matrix.rows - 1) * columns;
      }
      const MatmulOutput corner{out.data + token * out.stride + first, out.stride, out.accumulate};
      // Widening is exact, so doing it once for several tiles changes no result.
      if (block > 2 * kTileTokens) {
        multiply_panel(widen_panel(panel, scratch), x + token * columns, block, corner);
      } else {
        multiply_panel(panel, x + token * columns, block, corner);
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
  // Whole cache lines of output for each task, and enough tasks to even out a slow thread.
  constexpr int kRowStep = 16;
  constexpr int kTasksPerThread = 4;
  int rows = 0;
  for (const Matrix& part : parts) rows += part.rows;
  const int task_rows = round_up(ceil_div(rows, pool.size() * kTasksPerThread), kRowStep);
  const size_t scratch_bytes =
      sizeof(float) * HWY_STATIC_DISPATCH(kTileRows) * round_up(parts.front().columns, 16);

  pool.run(ceil_div(rows, task_rows), scratch_bytes, [&](int task, std::byte* scratch) {
    int offset = 0;
    for (const Matrix& part : parts) {
      const int first = std::max(task * task_rows - offset, 0);
      const int end = std::min((task + 1) * task_rows - offset, part.rows);
      if (first < end) {
        const Matrix share{part.data + static_cast<size_t>(first) * part.columns, part.dtype,
                           end - first, part.columns};
        HWY_DYNAMIC_DISPATCH(multiply)(share, x, tokens,
                                       {out.data + offset + first, out.stride, out.accumulate},
                                       reinterpret_cast<float*>(scratch));
      }
      offset += part.rows;
    }
    if (out.bias == nullptr) return;
    const int end = std::min((task + 1) * task_rows, rows);
    for (int token = 0; token < tokens; ++token) {
      float* sums = out.data + token * out.stride;
      for (int row = task * task_rows; row < end; ++row) sums[row] += out.bias[row];
    }
  });
}

}  // namespace cria::cpu
#endif
