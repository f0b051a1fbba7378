#include "kernels/cpu/attention/attention.h"

#include <algorithm>
#include <bit>

#include "kernels/cpu/softmax.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/attention.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = 4;
/// A strip is 16 columns of sums: the tokens of a page of keys, or 16 dimensions of the values.
constexpr int kStripVectors = kPageTokens / kLanes;
constexpr int kMostStrips = 4;

/// A register tile of sums for `Rows` queries by as many strips as fill half of the registers,
/// which gives enough independent sums to hide a multiply-add's latency. Each element is summed in
/// the order of its terms.
template <int Rows>
struct TileSums {
  static constexpr int kStrips =
      std::bit_floor<unsigned>(std::clamp(kRegisters / 2 / (Rows * kStripVectors), 1, kMostStrips));
  static constexpr int kVectors = kStrips * kStripVectors;

  Vector sums[Rows][kVectors];

  HWY_INLINE void clear() {
    for (auto& row : sums) std::fill_n(row, kVectors, broadcast(0));
  }

  /// sums[row][strip] += factors[row][first + i] * strips[strip][i * stride ...], for each i below
  /// `count`.
  HWY_INLINE void add(const float* const (&factors)[Rows], int first,
                      const Bits16* const (&strips)[kStrips], int stride, int count) {
    for (int i = 0; i < count; ++i) {
#pragma GCC unroll 16
      for (int part = 0; part < kVectors; ++part) {
        const Bits16* line = strips[part / kStripVectors] + i * stride;
        const Vector terms =
            load(reinterpret_cast<const hwy::float16_t*>(line) + part % kStripVectors * kLanes);
#pragma GCC unroll 4
        for (int row = 0; row < Rows; ++row) {
          sums[row][part] = hn::MulAdd(broadcast(factors[row][first + i]), terms, sums[row][part]);
        }
      }
    }
  }

  HWY_INLINE void write(const float (&scales)[Rows], float* const (&to)[Rows], int column) const {
#pragma GCC unroll 4
    for (int row = 0; row < Rows; ++row) {
#pragma GCC unroll 16
      for (int part = 0; part < kVectors; ++part) {
        store(hn::Mul(sums[row][part], broadcast(scales[row])), to[row] + column + part * kLanes);
      }
    }
  }
};

template <int Rows>
void attend_rows(const AttentionTask& task, const AttentionArguments& arguments, float* scratch) {
  const LayerCache& cache = arguments.cache;
  const HeadShape& shape = cache.shape;
  const auto position_of = [&](int row) {
    return task.sequence.position + (task.first_row + row) / shape.group();
  };
  const auto window_start = [&](int row) {
    return arguments.window == 0 ? 0 : std::max(position_of(row) + 1 - arguments.window, 0);
  };
  // From here on, keys are counted from the first page that a row of the tile sees.
  const int skipped = window_start(0) / kPageTokens;
  const int32_t* pages = arguments.pages + task.sequence.first_page + skipped;
  const auto visible_from = [&](int row) { return window_start(row) - skipped * kPageTokens; };
  const auto visible_to = [&](int row) { return position_of(row) + 1 - skipped * kPageTokens; };
  const int start = visible_from(0);
  const int length = visible_to(Rows - 1);
  const int page_count = ceil_div(length, kPageTokens);

  const float* queries[Rows];
  float* outputs[Rows];
  float* scores[Rows];
  float scales[Rows];
  for (int row = 0; row < Rows; ++row) {
    const size_t token = task.sequence.first_token + (task.first_row + row) / shape.group();
    const int head = task.kv_head * shape.group() + (task.first_row + row) % shape.group();
    queries[row] = arguments.queries + token * arguments.query_stride + head * shape.head_dim;
    outputs[row] = arguments.out + token * shape.q_width() + head * shape.head_dim;
    scores[row] =
        scratch + static_cast<size_t>(row) * round_up(page_count, kMostStrips) * kPageTokens;
    scales[row] = 1 / arguments.score_divisor;
  }

  TileSums<Rows> tile;
  constexpr int kStrips = TileSums<Rows>::kStrips;
  const Bits16* strips[kStrips];
  // A page past the end repeats the last, and its scores are not used.
  const auto offset_of = [&](int page) {
    return cache.offset_of(pages[std::min(page, page_count - 1)], task.kv_head);
  };
  for (int page = 0; page < page_count; page += kStrips) {
    for (int strip = 0; strip < kStrips; ++strip) {
      strips[strip] = cache.keys + offset_of(page + strip);
      // Pages are scattered, so the hardware cannot guess the next; the values are needed shortly.
      // A head's later tasks find them in the cache.
      if (task.first_row >= 2 * kTileRows) continue;
      const Bits16* next_keys = cache.keys + offset_of(page + strip + kStrips);
      const Bits16* values = cache.values + offset_of(page + strip);
      for (int i = 0; i < kPageTokens * shape.head_dim; i += 32) {
        __builtin_prefetch(next_keys + i);
        __builtin_prefetch(values + i, 0, 2);
      }
    }
    tile.clear();
    tile.add(queries, 0, strips, kPageTokens, shape.head_dim);
    tile.write(scales, scores, page * kPageTokens);
  }

  const float* weights[Rows];
  for (int row = 0; row < Rows; ++row) {
    const std::span<float> visible(scores[row] + visible_from(row), scores[row] + visible_to(row));
    scales[row] =
        static_cast<float>(1 / exponentiate(visible, largest(visible), 1, visible.data()));
    // Adding zeros for the keys that only other rows see leaves this row's sums as they are.
    std::fill(scores[row] + start, visible.data(), 0.0F);
    std::fill(scores[row] + visible_to(row), scores[row] + length, 0.0F);
    weights[row] = scores[row];
  }

  for (int dim = 0; dim < shape.head_dim; dim += kStrips * kPageTokens) {
    tile.clear();
    for (int page = 0; page < page_count; ++page) {
      const int first = std::max(page * kPageTokens, start);
      const Bits16* values = cache.values + offset_of(page) + first % kPageTokens * shape.head_dim;
      for (int strip = 0; strip < kStrips; ++strip)
        strips[strip] = values + dim + strip * kPageTokens;
      tile.add(weights, first, strips, shape.head_dim,
               std::min((page + 1) * kPageTokens, length) - first);
    }
    tile.write(scales, outputs, dim);
  }
}

}  // namespace

void attend(const AttentionTask& task, const AttentionArguments& arguments, float* scratch) {
  switch (task.row_count) {
    case 1:
      return attend_rows<1>(task, arguments, scratch);
    case 2:
      return attend_rows<2>(task, arguments, scratch);
    case 3:
      return attend_rows<3>(task, arguments, scratch);
    default:
      return attend_rows<kTileRows>(task, arguments, scratch);
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(attend);

void plan_attention(std::span<const SequenceSpan> sequences, const HeadShape& shape, int threads,
                    std::vector<AttentionTask>& tasks) {
  int tokens = 0;
  for (const SequenceSpan& sequence : sequences) tokens += sequence.token_count;
  const int tile = std::clamp(tokens * shape.heads / threads, 1, HWY_STATIC_DISPATCH(kTileRows));

  tasks.clear();
  for (const SequenceSpan& sequence : sequences) {
    const int rows = sequence.token_count * shape.group();
    for (int kv_head = 0; kv_head < shape.kv_heads; ++kv_head) {
      for (int row = 0; row < rows; row += tile) {
        tasks.push_back({sequence, kv_head, row, std::min(tile, rows - row)});
      }
    }
  }
}

void attention(ThreadPool& pool, std::span<const AttentionTask> tasks,
               const AttentionArguments& arguments) {
  int longest = 0;
  for (const AttentionTask& task : tasks) {
    longest = std::max(longest, task.sequence.position + task.sequence.token_count);
  }
  const size_t scratch_bytes = sizeof(float) * HWY_STATIC_DISPATCH(kTileRows) *
                               round_up(longest, HWY_STATIC_DISPATCH(kMostStrips) * kPageTokens);
  pool.run(static_cast<int>(tasks.size()), scratch_bytes, [&](int task, std::byte* scratch) {
    HWY_DYNAMIC_DISPATCH(attend)(tasks[task], arguments, reinterpret_cast<float*>(scratch));
  });
}

}  // namespace cria::cpu
#endif
