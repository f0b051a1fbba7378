#pragma once

// A block's work on one piece of the plan, in the manner of FlashAttention (Dao et al., 2022). A
// query row is one head of one token. The warps form bands of 16 rows, and the warps of a band
// divide first a chunk's keys and then the values' dimensions. Those of a band with no rows only
// help to copy.

#include "kernels/cuda/attention/chunk.cuh"
#include "kernels/cuda/attention/merge.cuh"
#include "kernels/cuda/meeting.cuh"

namespace cria::cuda {

/// The shape of a block for heads of up to `Dims`.
template <int Dims>
struct BlockShape {
  static constexpr int kBandWarps = Dims <= 256 ? 2 : 4;  // so that the sums fit in 64 registers
  static constexpr int kBands = kAttentionThreads / kWarpSize / kBandWarps;
  static constexpr int kRows = 16 * kBands;

  /// Its shared memory, which the stages follow.
  struct alignas(128) Shared {
    uint4 queries[kBands][Dims / 16][kWarpSize];
    uint4 weights[kBands][kKeyTiles][kWarpSize];
    float2 highest[kBands][kBandWarps][8];
    MeetingShare share;
  };
};

/// The query heads that a block serves. They read the same key-value head.
struct BlockHeads {
  __device__ BlockHeads(const HeadShape& shape, int most) {
    const int skipped = static_cast<int>(blockIdx.y) * most;
    first = block_kv_head() * shape.group() + skipped;
    count = min(shape.group() - skipped, most);
  }

  int first;
  int count;
};

template <class Stream, int Dims>
class PieceWorker {
 public:
  using T = typename Stream::Element;
  using Shape = BlockShape<Dims>;

  __device__ PieceWorker(const AttentionArguments& arguments, const AttentionPiece& piece,
                         typename Shape::Shared& shared)
      : arguments_(arguments),
        piece_(piece),
        shared_(shared),
        has_rows_(16 * BandSeat().band < piece.query_count * heads().count) {}

  __device__ void run(Stream& stream) {
    if (has_rows_) load_queries();
    bool has_earlier = false;
    for (int key = piece_.first_chunk_key(); key < piece_.end_key;) {
      add_values(stream, key, weigh_keys(stream, key));
      key += kChunkKeys;
      if (!has_rows_ || (key % kSegmentKeys != 0 && key < piece_.end_key)) continue;
      if (has_earlier) add_earlier_segments();
      has_earlier = true;
      if (key < piece_.end_key) put_segments_aside();
    }
    if (!has_rows_) return;
    write_row</*Lower=*/false>();
    write_row</*Lower=*/true>();
  }

 private:
  static constexpr int kOwnKeyTiles = kKeyTiles / Shape::kBandWarps;
  static constexpr int kOwnDimTiles = kSliceTiles / Shape::kBandWarps;  // of each slice
  static constexpr int kSlices = Dims / kSliceDims;
  static constexpr int kSumTiles = kSlices * kOwnDimTiles;

  /// One of the lane's two rows. Those past the end repeat the last.
  struct Row {
    AttentionQuery query;
    int head;
    bool exists;
  };

  struct BandSeat : Seat {
    int band = warp / Shape::kBandWarps;
    int place = warp % Shape::kBandWarps;  ///< Of the warp in its band.
  };

  [[nodiscard]] __device__ int head_dim() const { return arguments_.cache.shape.head_dim; }

  [[nodiscard]] __device__ BlockHeads heads() const {
    return {arguments_.cache.shape, Shape::kRows};
  }

  [[nodiscard]] __device__ Row row_at(const BandSeat& seat, bool lower) const {
    const BlockHeads block = heads();
    const int wanted = 16 * seat.band + seat.lane / 4 + (lower ? 8 : 0);
    const int row = min(wanted, piece_.query_count * block.count - 1);
    return {arguments_.plan->queries[piece_.first_query + row / block.count],
            block.first + row % block.count, row == wanted};
  }

  /// In an array of [tokens or partials][heads][head_dim].
  [[nodiscard]] __device__ size_t offset_of(int entry, int head) const {
    return (static_cast<size_t>(entry) * arguments_.cache.shape.heads + head) * head_dim();
  }

  /// The last piece's queries are done with, since the barriers for its values have passed.
  __device__ void load_queries() {
    const BandSeat seat;
    const Row rows[] = {row_at(seat, false), row_at(seat, true)};
    positions_ = {rows[0].query.position, rows[1].query.position};
    const auto pairs_of = [&](const Row& row) {
      const Bits16* query = arguments_.queries + offset_of(row.query.token, row.head);
      return reinterpret_cast<const uint32_t*>(query) + seat.lane % 4;
    };
    const uint32_t* upper = pairs_of(rows[0]);
    const uint32_t* lower = pairs_of(rows[1]);
#pragma unroll
    for (int nth = 0; nth < Dims / 16 / Shape::kBandWarps; ++nth) {
      const int i = nth * Shape::kBandWarps + seat.place;
      shared_.queries[seat.band][i][seat.lane] =
          16 * i < head_dim()
              ? uint4{upper[8 * i], lower[8 * i], upper[8 * i + 4], lower[8 * i + 4]}
              : uint4{};
    }
  }

  /// Leaves a chunk's weights in shared memory, and returns their peaks.
  __device__ float2 weigh_keys(Stream& stream, int chunk_key) {
    const BandSeat seat;
    const int first_tile = seat.place * kOwnKeyTiles;
    Tile scores[kOwnKeyTiles];
#pragma unroll 1
    for (int dim = 0; dim < head_dim(); dim += kSliceDims) {
      const Slice& keys = stream.next(piece_, chunk_key);
      if (has_rows_)
        add_products<T>(&shared_.queries[seat.band][dim / 16], keys, first_tile, scores);
    }
    if (has_rows_) {
      const int first_key = chunk_key + 16 * first_tile;
      apply_rule(scores, arguments_.rule);
      mask(scores, {positions_.x - first_key, positions_.y - first_key}, arguments_.window);
      const float2 highest = highest_of(scores);
      if (seat.lane % 4 == 0) shared_.highest[seat.band][seat.place][seat.lane / 4] = highest;
    }
    __syncthreads();
    if (!has_rows_) return {};

    float2 highest = {-INFINITY, -INFINITY};
#pragma unroll
    for (const auto& of_warp : shared_.highest[seat.band]) {
      const float2 other = of_warp[seat.lane / 4];
      highest = {fmaxf(highest.x, other.x), fmaxf(highest.y, other.y)};
    }
    const float2 peaks = {peak_for(highest.x), peak_for(highest.y)};
#pragma unroll
    for (int i = 0; i < kOwnKeyTiles; ++i) {
      shared_.weights[seat.band][first_tile + i][seat.lane] = weights_of<T>(scores[i], peaks);
    }
    return peaks;
  }

  __device__ void add_values(Stream& stream, int chunk_key, float2 peaks) {
    const BandSeat seat;
    RowSoftmaxes::Adder add = {};
#pragma unroll
    for (int slice = 0; slice < kSlices; ++slice) {
      if (slice > 0 && slice * kSliceDims >= head_dim()) break;
      const Slice& values = stream.next(piece_, chunk_key);
      if (!has_rows_) continue;
      Tile terms[kOwnDimTiles];
      const float2 totals = weigh_values<T>(shared_.weights[seat.band], values,
                                            seat.place * kOwnDimTiles, slice == 0, terms);
      if (slice == 0) add = softmaxes_.add({{peaks.x, totals.x}, {peaks.y, totals.y}});
#pragma unroll
      for (int i = 0; i < kOwnDimTiles; ++i) {
        add(sums_[slice * kOwnDimTiles + i].left, terms[i].left);
        add(sums_[slice * kOwnDimTiles + i].right, terms[i].right);
      }
    }
  }

  /// The thread's own places in global memory, `kAttentionThreads` apart: one for each quad of its
  /// sums, and a last for its softmaxes.
  [[nodiscard]] __device__ float4* aside() const {
    const Seat seat;
    const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    return reinterpret_cast<float4*>(arguments_.workspace.earlier_segments) +
           (block * (2 * kSumTiles + 1) * kAttentionThreads + seat.warp * kWarpSize + seat.lane);
  }

  __device__ void put_segments_aside() {
    float4* to = aside();
#pragma unroll
    for (Tile& tile : sums_) {
      to[0] = tile.left;
      to[kAttentionThreads] = tile.right;
      to += 2 * kAttentionThreads;
      tile = {};
    }
    *to = {softmaxes_.upper.peak, softmaxes_.upper.total, softmaxes_.lower.peak,
           softmaxes_.lower.total};
    softmaxes_ = {};
  }

  __device__ void add_earlier_segments() {
    const float4* from = aside();
    const float4 earlier = from[2 * kSumTiles * kAttentionThreads];
    const RowSoftmaxes::Adder add =
        softmaxes_.add({{earlier.x, earlier.y}, {earlier.z, earlier.w}});
#pragma unroll
    for (Tile& tile : sums_) {
      add(tile.left, from[0]);
      add(tile.right, from[kAttentionThreads]);
      from += 2 * kAttentionThreads;
    }
  }

  /// Calls `visit(dim, sums)` for each two neighbouring dimensions that the lane has of a row.
  template <bool Lower, class Visit>
  __device__ void for_each_pair(const BandSeat& seat, const Visit& visit) const {
#pragma unroll
    for (int i = 0; i < kSumTiles; ++i) {
      const int tile =
          i / kOwnDimTiles * kSliceTiles + seat.place * kOwnDimTiles + i % kOwnDimTiles;
      if (16 * tile >= head_dim()) continue;
      const float4& left = sums_[i].left;
      const float4& right = sums_[i].right;
      const int dim = 16 * tile + seat.lane % 4 * 2;
      visit(dim, Lower ? float2{left.z, left.w} : float2{left.x, left.y});
      visit(dim + 8, Lower ? float2{right.z, right.w} : float2{right.x, right.y});
    }
  }

  template <bool Lower>
  __device__ void write_row() const {
    const BandSeat seat;
    const Row row = row_at(seat, Lower);
    if (!row.exists) return;
    const RunningSoftmax softmax = Lower ? softmaxes_.lower : softmaxes_.upper;
    if (piece_.partial == AttentionPiece::kOnlyPiece) {
      Bits16* out = arguments_.out + offset_of(row.query.token, row.head);
      const float factor = normaliser(softmax.total);
      return for_each_pair<Lower>(seat, [&](int dim, float2 sums) {
        *reinterpret_cast<uint32_t*>(out + dim) =
            pack(arguments_.out_dtype, sums.x * factor, sums.y * factor);
      });
    }
    const AttentionWorkspace& workspace = arguments_.workspace;
    const int partial = row.query.first_partial + piece_.partial;
    float* out = workspace.partial_sums + offset_of(partial, row.head);
    for_each_pair<Lower>(
        seat, [&](int dim, float2 sums) { *reinterpret_cast<float2*>(out + dim) = sums; });
    if (seat.place != 0 || seat.lane % 4 != 0) return;
    workspace.partial_softmaxes[partial * arguments_.cache.shape.heads + row.head] = {
        softmax, piece_.starts_segment() ? 1 : 0};
  }

  const AttentionArguments& arguments_;
  const AttentionPiece& piece_;
  typename Shape::Shared& shared_;
  bool has_rows_;
  int2 positions_ = {};
  // Of the segment so far.
  RowSoftmaxes softmaxes_;
  Tile sums_[kSumTiles];
};

}  // namespace cria::cuda
