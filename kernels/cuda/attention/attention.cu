#include <algorithm>

#include "kernels/cuda/attention/rows.cuh"
#include "kernels/cuda/launch.cuh"

namespace cria::cuda {
namespace {

constexpr int kLeastStages = 2;

/// Two blocks on a multiprocessor hide each other's barriers. Wider heads need the registers, and
/// consumer cards have the shared memory for only one.
template <int Dims>
#if __CUDA_ARCH__ == 800 || __CUDA_ARCH__ == 900 || __CUDA_ARCH__ == 1000
constexpr int kMostResident = Dims <= 128 ? 2 : 1;
#else
constexpr int kMostResident = 1;
#endif

template <class Stream, int Dims>
__global__ void __launch_bounds__(kAttentionThreads, kMostResident<Dims>)
    attend(const __grid_constant__ AttentionArguments arguments, int stages, bool prefetches) {
  using Shape = BlockShape<Dims>;
  auto* shared = dynamic_shared<typename Shape::Shared>();
  const DevicePlan& plan = *arguments.plan;
  const int team = block_team();
  if (team >= plan.teams) return;
  const SliceFetcher fetcher(arguments);
  if (prefetches) fetcher.prefetch_page();
  wait_for_previous_kernel();

  Stream stream(fetcher, reinterpret_cast<Slice*>(shared + 1), stages);
  Meeting* meeting = arguments.workspace.meetings + block_kv_head();
  if (plan.merge_count > 0) promise_to_arrive(meeting);
  for (int index = plan.team_starts[team]; index < plan.team_starts[team + 1]; ++index) {
    PieceWorker<Stream, Dims>(arguments, plan.pieces[index], *shared).run(stream);
  }
  if (plan.merge_count == 0) return;

  const MeetingShare share = arrive(meeting, plan.teams * gridDim.y, shared->share);
  if (share.count == 0) return;
  merge_share(arguments, block_kv_head(), share.index, share.count);
  leave(meeting, share);
}

template <class Stream, int Dims>
struct KernelTag {};

template <class Stream, class Call>
void with_padded_size(int head_dim, const Call& call) {
  if (head_dim <= 64) return call(KernelTag<Stream, 64>());
  if (head_dim <= 128) return call(KernelTag<Stream, 128>());
  if (head_dim <= 256) return call(KernelTag<Stream, 256>());
  call(KernelTag<Stream, kMaxHeadDim>());
}

template <class Call>
void with_kernel_for(const LayerCache& cache, const Call& call) {
  with_type(cache.dtype, [&]<class T>(T) {
    if (cache.eight_bit) return with_padded_size<CodedStream<T>>(cache.shape.head_dim, call);
    with_padded_size<PlainStream<T>>(cache.shape.head_dim, call);
  });
}

}  // namespace

AttentionGrid attention_grid(const Queue& queue, const LayerCache& cache) {
  AttentionGrid grid;
  with_kernel_for(cache, [&]<class Stream, int Dims>(KernelTag<Stream, Dims>) {
    using Shape = BlockShape<Dims>;
    const auto bytes_for = [&](int stages) {
      return sizeof(typename Shape::Shared) + Stream::bytes(stages);
    };
    const auto blocks_with = [&](int stages) {
      return std::min(
          queue.tuning.attention_blocks,
          resident_blocks(queue, attend<Stream, Dims>, kAttentionThreads, bytes_for(stages)));
    };
    // First as many blocks as fit with one stage to spare, and then as many stages.
    const int blocks = std::max(blocks_with(kLeastStages + 1), 1);
    grid.stages = kLeastStages;
    while (grid.stages < kMostStages && blocks_with(grid.stages + 1) == blocks) ++grid.stages;
    grid.shared_bytes = bytes_for(grid.stages);

    const HeadShape& shape = cache.shape;
    grid.team_blocks = shape.kv_heads * ceil_div(shape.group(), Shape::kRows);
    grid.teams = std::max(blocks * queue.multiprocessors / grid.team_blocks, 1);
    grid.tile_tokens = std::max(Shape::kRows / shape.group(), 1);
    grid.block_floats = Shape::kRows * Dims + 4 * kAttentionThreads;
  });
  return grid;
}

void attention(const Queue& queue, const AttentionGrid& grid, int teams,
               const AttentionArguments& arguments) {
  const int kv_heads = arguments.cache.shape.kv_heads;
  const dim3 blocks(kv_heads, grid.team_blocks / kv_heads, teams);
  with_kernel_for(arguments.cache, [&]<class Stream, int Dims>(KernelTag<Stream, Dims>) {
    launch(queue, "run attention", attend<Stream, Dims>,
           {blocks, kAttentionThreads, grid.shared_bytes}, arguments, grid.stages,
           queue.tuning.attention_prefetch != 0);
  });
}

}  // namespace cria::cuda
