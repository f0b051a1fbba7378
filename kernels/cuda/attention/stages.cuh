#pragma once

// How a block's keys and values reach shared memory. They come as one stream, whatever the pieces:
// a chunk's keys and then its values, each in slices of 64 dimensions. A slice is a stage, and the
// next few are always being copied. Each of the 8 warps copies one page of the chunk.

#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/ptx.cuh"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {

inline constexpr int kAttentionThreads = kChunkPages * kWarpSize;
inline constexpr int kSliceDims = 64;
inline constexpr int kMostStages = 8;

// The grid is [teams][parts of a group of query heads][key-value heads].
__device__ inline int block_kv_head() { return static_cast<int>(blockIdx.x); }
__device__ inline int block_team() { return static_cast<int>(blockIdx.z); }

/// A thread's place in its block, read anew. Otherwise the compiler would keep every address that
/// follows from it in a register, for the whole kernel.
struct Seat {
  __device__ Seat() {
    unsigned thread = 0;
    asm volatile("mov.u32 %0, %%tid.x;" : "=r"(thread));
    warp = static_cast<int>(thread / kWarpSize);
    lane = static_cast<int>(thread % kWarpSize);
  }

  int warp;
  int lane;
};

/// A slice in 16 bits.
struct Slice {
  static constexpr int kRowPieces = kSliceDims / kPieceElements;
  static constexpr int kPagePieces = kPageTokens * kRowPieces;

  /// Swizzled, so that one piece of 8 neighbouring rows covers all banks.
  __device__ static int index(int key, int piece) { return key * kRowPieces + (piece ^ (key % 8)); }

  uint4 pieces[kChunkKeys * kRowPieces];
};

/// A slice in 8 bits, by page.
struct CodedSlice {
  static constexpr int kRowPieces = kSliceDims / sizeof(uint4);
  static constexpr int kScalePieces = kSliceDims / kScaleDims * kPageTokens / kPieceElements;

  uint4 codes[kChunkPages][kPageTokens * kRowPieces];
  uint4 scales[kChunkPages][kScalePieces];
};

/// The keys of a warp's page that a piece reads, counted from the page's start. The cache may hold
/// anything for the others, and 0 times NaN is NaN, so they are staged as zeros.
struct WantedKeys {
  WantedKeys() = default;
  __device__ WantedKeys(const AttentionPiece& piece, int chunk_key)
      : begin(piece.begin_key - chunk_key - kPageTokens * warp_id()),
        end(piece.end_key - chunk_key - kPageTokens * warp_id()) {}

  [[nodiscard]] __device__ bool any() const { return begin < kPageTokens && end > 0; }
  [[nodiscard]] __device__ bool has(int key) const { return key >= begin && key < end; }

  int begin = 0;
  int end = 0;
};

/// Walks a team's pieces, and starts the copy of one slice after another.
class SliceFetcher {
 public:
  __device__ explicit SliceFetcher(const AttentionArguments& arguments)
      : arguments_(arguments), piece_(arguments.plan->team_starts[block_team()]) {
    find_page();
  }

  /// Safe while the previous kernel is still writing to the page, since the L2 cache is coherent.
  __device__ void prefetch_page() const {
    if (lane_id() == 0 && wanted_.any()) prefetch(half_, 2 * arguments_.cache.half_bytes());
  }

  /// Commits a group of copies, which is empty once there are no more slices.
  template <class Stage>
  __device__ void fetch(Stage& stage) {
    if (piece_ != kNoMore) {
      copy_to(stage);
      advance();
    }
    commit_copies();
  }

 private:
  static constexpr int kStartOfPiece = -1;
  static constexpr int kNoMore = -1;

  __device__ void find_page() {
    const DevicePlan& plan = *arguments_.plan;
    const AttentionPiece& piece = plan.pieces[piece_];
    if (chunk_key_ == kStartOfPiece) chunk_key_ = piece.first_chunk_key();
    wanted_ = WantedKeys(piece, chunk_key_);
    const int index = chunk_key_ / kPageTokens + warp_id();
    const int page =
        wanted_.any() ? plan.tables.page(piece.sequence, arguments_.cache.table, index) : 0;
    half_ = arguments_.cache.half(page, block_kv_head(), false);
  }

  __device__ void advance() {
    dim_ += kSliceDims;
    if (dim_ < arguments_.cache.shape.head_dim) return;
    dim_ = 0;
    half_ += arguments_.cache.half_bytes();
    at_values_ = !at_values_;
    if (at_values_) return;
    const bool ends_piece = wanted_.end + kPageTokens * warp_id() <= kChunkKeys;
    chunk_key_ = ends_piece ? kStartOfPiece : chunk_key_ + kChunkKeys;
    if (ends_piece && ++piece_ == arguments_.plan->team_starts[block_team() + 1]) {
      piece_ = kNoMore;
    } else {
      find_page();
    }
  }

  /// Calls `place(key, piece)` for where each of the lane's pieces of its page goes.
  template <class Element, class Place>
  __device__ void copy_elements(int lane, const Place& place) const {
    constexpr int kRowPieces = kSliceDims * sizeof(Element) / sizeof(uint4);
    const int head_dim = arguments_.cache.shape.head_dim;
    const int piece = lane % kRowPieces;
    const int dim = dim_ + piece * (kSliceDims / kRowPieces);
    const Element* column = reinterpret_cast<const Element*>(half_) + (dim < head_dim ? dim : 0);
#pragma unroll
    for (int first = 0; first < kPageTokens; first += kWarpSize / kRowPieces) {
      const int key = first + lane / kRowPieces;
      copy_async(place(key, piece), column + key * head_dim, dim < head_dim && wanted_.has(key));
    }
  }

  __device__ void copy_to(Slice& stage) const {
    const Seat seat;
    copy_elements<Bits16>(seat.lane, [&](int key, int piece) {
      return &stage.pieces[Slice::kPagePieces * seat.warp + Slice::index(key, piece)];
    });
  }

  __device__ void copy_to(CodedSlice& stage) const {
    const Seat seat;
    copy_elements<int8_t>(seat.lane, [&](int key, int piece) {
      return &stage.codes[seat.warp][key * CodedSlice::kRowPieces + piece];
    });
    if (seat.lane >= CodedSlice::kScalePieces) return;
    const LayerCache& cache = arguments_.cache;
    const int dim = dim_ + seat.lane / 2 * kScaleDims;
    const bool exists = dim < cache.shape.head_dim;
    const std::byte* scales = half_ + cache.scales_offset(exists ? dim : 0);
    copy_async(&stage.scales[seat.warp][seat.lane],
               reinterpret_cast<const uint4*>(scales) + seat.lane % 2, exists && wanted_.any());
  }

  const AttentionArguments& arguments_;
  int piece_;
  int chunk_key_ = kStartOfPiece;
  int dim_ = 0;
  bool at_values_ = false;
  WantedKeys wanted_;
  const std::byte* half_ = nullptr;
};

/// Four signed bytes times a scale, as two pairs of T. Each byte is put into the mantissa of a
/// float, since converting an integer is four times as slow. The product is exact.
template <class T>
__device__ uint2 widen_codes(uint32_t codes, float scale) {
  constexpr uint32_t kBase = 0x47000000;  // 2^15, in which the second byte counts ones
  const uint32_t raised = codes ^ 0x80808080;
  const float offset = -(0x1p15F + 128) * scale;
  const auto value = [&](uint32_t byte) {
    return fmaf(__uint_as_float(__byte_perm(raised, kBase, 0x7404 | byte << 4)), scale, offset);
  };
  return {pack<T>(value(0), value(1)), pack<T>(value(2), value(3))};
}

/// Widens the warp's page.
template <class T>
__device__ void widen_page(const CodedSlice& from, WantedKeys wanted, Slice& to) {
  const Seat seat;
  const auto* scales = reinterpret_cast<const Bits16*>(from.scales[seat.warp]);
#pragma unroll
  for (int first = 0; first < kPageTokens * CodedSlice::kRowPieces; first += kWarpSize) {
    const int key = (first + seat.lane) / CodedSlice::kRowPieces;
    const int piece = seat.lane % CodedSlice::kRowPieces;
    const uint4 codes = load_whole_piece(&from.codes[seat.warp][first + seat.lane]);
    const float scale =
        wanted.has(key) ? unpack<__nv_bfloat16>(scales[piece / 2 * kPageTokens + key]).x : 0;
    const auto store = [&](int half, uint32_t low_codes, uint32_t high_codes) {
      const uint2 low = widen_codes<T>(low_codes, scale);
      const uint2 high = widen_codes<T>(high_codes, scale);
      to.pieces[Slice::kPagePieces * seat.warp + Slice::index(key, 2 * piece + half)] = {
          low.x, low.y, high.x, high.y};
    };
    store(0, codes.x, codes.y);
    store(1, codes.z, codes.w);
  }
}

/// The ring of stages, for a cache in T. `next` waits for the next slice, which belongs to this
/// chunk of this piece, and gives up the last. It is a barrier for the block.
template <class T>
class PlainStream {
 public:
  using Element = T;

  static constexpr size_t bytes(int stages) { return stages * sizeof(Slice); }

  __device__ PlainStream(const SliceFetcher& fetcher, Slice* memory, int stages)
      : fetcher_(fetcher), ring_(memory), stages_(stages), in_use_(stages - 1) {
    for (int stage = 0; stage < in_use_; ++stage) fetcher_.fetch(ring_[stage]);
  }

  __device__ const Slice& next(const AttentionPiece& /*piece*/, int /*chunk_key*/) {
    wait_for_copies<kMostStages - 2>(stages_ - 2);
    __syncthreads();
    fetcher_.fetch(ring_[in_use_]);
    if (++in_use_ == stages_) in_use_ = 0;
    return ring_[in_use_];
  }

 private:
  SliceFetcher fetcher_;
  Slice* ring_;
  int stages_;
  int in_use_;
};

/// The same for a cache in 8 bits, whose stages follow one `Slice` that they are widened into.
template <class T>
class CodedStream {
 public:
  using Element = T;

  static constexpr size_t bytes(int stages) { return sizeof(Slice) + stages * sizeof(CodedSlice); }

  __device__ CodedStream(const SliceFetcher& fetcher, Slice* memory, int stages)
      : fetcher_(fetcher), widened_(memory), stages_(stages) {
    for (int stage = 0; stage < stages; ++stage) fetcher_.fetch(ring()[stage]);
  }

  __device__ const Slice& next(const AttentionPiece& piece, int chunk_key) {
    wait_for_copies<kMostStages - 1>(stages_ - 1);
    __syncthreads();
    widen_page<T>(ring()[oldest_], WantedKeys(piece, chunk_key), *widened_);
    __syncthreads();
    fetcher_.fetch(ring()[oldest_]);
    if (++oldest_ == stages_) oldest_ = 0;
    return *widened_;
  }

 private:
  [[nodiscard]] __device__ CodedSlice* ring() const {
    return reinterpret_cast<CodedSlice*>(widened_ + 1);
  }

  SliceFetcher fetcher_;
  Slice* widened_;
  int stages_;
  int oldest_ = 0;
};

}  // namespace cria::cuda
