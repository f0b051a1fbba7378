// A task is one key-value head's share of a team's pieces. It takes each chunk of keys through all
// of the piece's query rows, each of which is one head of one token, while the chunk is in cache.

#include "kernels/cpu/attention/attention.h"

#include <algorithm>
#include <numeric>
#include <span>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels/cpu/attention/attention.cpp"
#include <hwy/foreach_target.h>  // before every other Highway header

#include "kernels/cpu/attention/products-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {
namespace {

/// 2^x for x up to 127, or 0 below -126. It errs by under 2e-7, and keeps NaN.
HWY_INLINE Vector exp2_of(Vector x) {
  constexpr int kDegree = 6;
  constexpr auto kTaylor = [] {
    std::array<float, kDegree + 1> terms{};
    double term = 1;
    for (int i = 0; i <= kDegree; term *= std::numbers::ln2 / ++i)
      terms[i] = static_cast<float>(term);
    return terms;
  }();
  const Vector into_low_bits = broadcast(0x1.8p23F + 127);  // adding it rounds to a whole number
  const Vector biased = hn::Add(x, into_low_bits);
  const Vector fraction = hn::Sub(x, hn::Sub(biased, into_low_bits));
  Vector power = broadcast(kTaylor[kDegree]);
#pragma GCC unroll 8
  for (int i = kDegree - 1; i >= 0; --i) power = hn::MulAdd(power, fraction, broadcast(kTaylor[i]));
  const auto exponent = hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<Floats>(), biased));
  return hn::IfThenZeroElse(hn::Lt(x, broadcast(-125)),
                            hn::Mul(power, hn::BitCast(kFloats, exponent)));
}

/// tanh(x) is 1 - 2 / (e^2x + 1).
HWY_INLINE Vector capped(Vector x, float cap) {
  const Vector doubled = hn::Mul(x, broadcast(2 * std::numbers::log2e_v<float>));
  const Vector most = broadcast(64);
  const Vector power = exp2_of(hn::IfThenElse(hn::Gt(doubled, most), most, doubled));
  return hn::Sub(broadcast(cap), hn::Div(broadcast(2 * cap), hn::Add(power, broadcast(1))));
}

/// Turns a row's products with the keys into weights. It takes the keys in `all`, and those not
/// `visible` get 0.
RunningSoftmax weigh(float* scores, Range all, Range visible, ScoreRule rule) {
  for (int i = all.begin; i < all.end; i += kLanes) {
    const Vector scaled = hn::Mul(load(scores + i), broadcast(rule.multiplier));
    store(rule.cap != 0 ? capped(scaled, rule.cap) : scaled, scores + i);
  }
  const int begin = std::clamp(visible.begin, all.begin, all.end);
  std::fill(scores + all.begin, scores + begin, -INFINITY);
  std::fill(scores + std::clamp(visible.end, begin, all.end), scores + all.end, -INFINITY);

  Vector highest = broadcast(-INFINITY);
  for (int i = all.begin; i < all.end; i += kLanes) highest = hn::Max(highest, load(scores + i));
  const float peak = peak_for(max_of(highest));
  Vector total = broadcast(0);
  for (int i = all.begin; i < all.end; i += kLanes) {
    const Vector weights = exp2_of(hn::Sub(load(scores + i), broadcast(peak)));
    store(weights, scores + i);
    total = hn::Add(total, weights);
  }
  return {peak, sum_of(total)};
}

/// One row's attention to some keys.
struct RowSums {
  RunningSoftmax softmax;
  std::span<float> values;  ///< Weighted.

  void clear() {
    softmax = {};
    std::ranges::fill(values, 0.0F);
  }

  void add(const RunningSoftmax& other, const float* other_values) {
    const Rescaling rescaling = softmax.add(other);
    for (size_t i = 0; i < values.size(); i += kLanes) {
      const Vector scaled = hn::Mul(load(other_values + i), broadcast(rescaling.other));
      store(hn::MulAdd(load(&values[i]), broadcast(rescaling.own), scaled), &values[i]);
    }
  }

  void take(RowSums& other) {
    add(other.softmax, other.values.data());
    other.clear();
  }

  void finish(float* out) const {
    for (size_t i = 0; i < values.size(); i += kLanes) {
      store(hn::Mul(load(&values[i]), broadcast(1 / softmax.total)), out + i);
    }
  }
};

struct QueryRow {
  AttentionQuery query;
  int head;
  RunningSoftmax chunk;
  RowSums segment;
  RowSums earlier;
};

/// A thread's working memory, for a multiple of `kManyRows` rows.
struct Scratch {
  static size_t bytes(int rows, int head_dim) {
    return sizeof(float) * (widened_size(head_dim) + rows * (kChunkKeys + 4 * head_dim)) +
           rows * sizeof(QueryRow);
  }
  static int widened_size(int head_dim) {
    return std::max(head_dim, kChunkKeys) * WidenedChunk::kColumns;
  }

  Scratch(std::byte* memory, int room, int head_dim)
      : widened(reinterpret_cast<float*>(memory)),
        scores(widened + widened_size(head_dim)),
        queries(scores + room * kChunkKeys),
        terms(queries + room * head_dim),
        sums(terms + room * head_dim),
        rows(reinterpret_cast<QueryRow*>(sums + 2 * room * head_dim)) {}

  float* widened;
  float* scores;   ///< [rows][kChunkKeys]
  float* queries;  ///< [rows][head_dim]
  float* terms;    ///< [rows][head_dim] a chunk's weighted values
  float* sums;     ///< [rows][2][head_dim]
  QueryRow* rows;
};

class PieceWorker {
 public:
  PieceWorker(const AttentionPlan& plan, const AttentionPiece& piece, int kv_head,
              const AttentionArguments& arguments, std::byte* memory)
      : piece_(piece),
        kv_head_(kv_head),
        arguments_(arguments),
        head_dim_(arguments.cache.shape.head_dim),
        rows_(piece.query_count * arguments.cache.shape.group()),
        scratch_(memory, round_up(rows_, kManyRows), head_dim_) {
    const int group = arguments.cache.shape.group();
    for (int index = 0; index < rows_; ++index) {
      const std::span sums(scratch_.sums + 2 * index * head_dim_, 2 * head_dim_);
      std::ranges::fill(sums, 0.0F);
      const QueryRow& row =
          scratch_.rows[index] = {.query = plan.queries[piece.first_query + index / group],
                                  .head = kv_head * group + index % group,
                                  .segment = {.values = sums.first(head_dim_)},
                                  .earlier = {.values = sums.last(head_dim_)}};
      const float* query =
          arguments.queries + row.query.token * arguments.query_stride + row.head * head_dim_;
      std::copy_n(query, head_dim_, scratch_.queries + index * head_dim_);
    }
    // The rows that fill the last register tile must not be slow subnormals.
    const int room = round_up(rows_, kManyRows);
    std::fill(scratch_.queries + rows_ * head_dim_, scratch_.queries + room * head_dim_, 0.0F);
  }

  template <class Element>
  void run() {
    const std::span rows(scratch_.rows, rows_);
    Halves keys = halves_at(piece_.first_chunk_key());
    for (int key = piece_.first_chunk_key(); key < piece_.end_key;) {
      const Halves next = halves_at(key + kChunkKeys);
      add_chunk<Element>(key, keys, next);
      keys = next;
      key += kChunkKeys;
      if (key % kSegmentKeys != 0 && key < piece_.end_key) continue;
      for (QueryRow& row : rows) row.earlier.take(row.segment);
    }
    for (const QueryRow& row : rows) write(row);
  }

 private:
  /// In place of a page that the piece does not read, it has the nearest that it does.
  [[nodiscard]] Halves halves_at(int chunk_key) const {
    const LayerCache& cache = arguments_.cache;
    Halves halves;
    for (int i = 0; i < kChunkPages; ++i) {
      const int key = std::clamp(chunk_key + i * kPageTokens, piece_.begin_key, piece_.end_key - 1);
      const int page = arguments_.tables.page(piece_.sequence, cache.table, key / kPageTokens);
      halves[i] = cache.half(page, kv_head_, false);
    }
    return halves;
  }

  template <class Element>
  void add_chunk(int chunk_key, const Halves& keys, const Halves& next_keys) {
    const LayerCache& cache = arguments_.cache;
    Halves values = keys;
    for (const std::byte*& half : values) half += cache.half_bytes();
    const Range read{std::max(piece_.begin_key - chunk_key, 0),
                     std::min(piece_.end_key - chunk_key, kChunkKeys)};
    const Range pages{read.begin / kPageTokens, ceil_div(read.end, kPageTokens)};

    multiply({scratch_.queries, head_dim_, scratch_.scores, kChunkKeys, {0, head_dim_}, pages},
             CachedChunk<Element, false>{cache, keys, values}, rows_, scratch_.widened);
    for (int index = 0; index < rows_; ++index) {
      QueryRow& row = scratch_.rows[index];
      const int position = row.query.position;
      row.chunk =
          weigh(scratch_.scores + index * kChunkKeys,
                {pages.begin * kPageTokens, pages.end * kPageTokens},
                {oldest_key(position, arguments_.window) - chunk_key, position + 1 - chunk_key},
                arguments_.rule);
    }
    const Range dimensions{0, head_dim_ / kStripColumns};
    multiply({scratch_.scores, kChunkKeys, scratch_.terms, head_dim_, read, dimensions},
             CachedChunk<Element, true>{cache, values, next_keys}, rows_, scratch_.widened);
    for (int index = 0; index < rows_; ++index) {
      QueryRow& row = scratch_.rows[index];
      row.segment.add(row.chunk, scratch_.terms + index * head_dim_);
    }
  }

  void write(const QueryRow& row) const {
    const size_t heads = arguments_.cache.shape.heads;
    if (piece_.partial == AttentionPiece::kOnlyPiece) {
      return row.earlier.finish(arguments_.out + (row.query.token * heads + row.head) * head_dim_);
    }
    const size_t index = (row.query.first_partial + piece_.partial) * heads + row.head;
    arguments_.partial_softmaxes[index] = {row.earlier.softmax, piece_.starts_segment() ? 1 : 0};
    std::ranges::copy(row.earlier.values, arguments_.partial_sums + index * head_dim_);
  }

  const AttentionPiece& piece_;
  int kv_head_;
  const AttentionArguments& arguments_;
  int head_dim_;
  int rows_;
  Scratch scratch_;
};

void merge_head(const AttentionMerge& merge, int head, const AttentionArguments& arguments) {
  const size_t heads = arguments.cache.shape.heads;
  const size_t head_dim = arguments.cache.shape.head_dim;
  float sums[2][kMaxHeadDim];
  RowSums segment{.values = {sums[0], head_dim}};
  RowSums earlier{.values = {sums[1], head_dim}};
  segment.clear();
  earlier.clear();
  for (int i = 0; i < merge.count; ++i) {
    const size_t index = (merge.first_partial + i) * heads + head;
    const PartialSoftmax& partial = arguments.partial_softmaxes[index];
    if (partial.starts_segment != 0) earlier.take(segment);
    segment.add(partial.softmax, arguments.partial_sums + index * head_dim);
  }
  earlier.take(segment);
  earlier.finish(arguments.out + (merge.token * heads + head) * head_dim);
}

}  // namespace

void attend(ThreadPool& pool, const AttentionPlan& plan, const AttentionArguments& arguments) {
  const HeadShape& shape = arguments.cache.shape;
  int most_tokens = 0;
  for (const AttentionPiece& piece : plan.pieces)
    most_tokens = std::max(most_tokens, piece.query_count);
  const size_t scratch_bytes =
      Scratch::bytes(round_up(most_tokens * shape.group(), kManyRows), shape.head_dim);
  pool.run(
      plan.teams() * shape.kv_heads, scratch_bytes, [&](int task, std::byte* scratch) HWY_ATTR {
        const int team = task / shape.kv_heads;
        for (int index = plan.team_starts[team]; index < plan.team_starts[team + 1]; ++index) {
          PieceWorker worker(plan, plan.pieces[index], task % shape.kv_heads, arguments, scratch);
          arguments.cache.eight_bit ? worker.run<int8_t>() : worker.run<hwy::float16_t>();
        }
      });
  pool.run(static_cast<int>(plan.merges.size()) * shape.kv_heads, [&](int task) HWY_ATTR {
    for (int member = 0; member < shape.group(); ++member) {
      merge_head(plan.merges[task / shape.kv_heads], task % shape.kv_heads * shape.group() + member,
                 arguments);
    }
  });
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace cria::cpu {

HWY_EXPORT(attend);

PlanLimits attention_limits(const HeadShape& shape, int threads) {
  // Enough for a chunk's widening to cost little, while the rows' scores stay near the L1 cache.
  constexpr int kTileRows = 72;
  // A row's arithmetic on a chunk takes about a fifth of the time to read it from memory.
  constexpr int kRowCost = 20;
  // Threads take tasks as they come free, which evens out what the plan misjudges.
  constexpr int kTasksPerThread = 4;
  const int even_teams = threads / std::gcd(threads, shape.kv_heads);
  const int teams = round_up(ceil_div(kTasksPerThread * threads, shape.kv_heads), even_teams);
  return {.teams = threads == 1 ? 1 : teams,
          .tile_tokens = std::max(kTileRows / shape.group(), 1),
          .token_cost = kRowCost * shape.group()};
}

void attention(ThreadPool& pool, const AttentionPlan& plan, const AttentionArguments& arguments) {
  HWY_DYNAMIC_DISPATCH(attend)(pool, plan, arguments);
}

}  // namespace cria::cpu
#endif
