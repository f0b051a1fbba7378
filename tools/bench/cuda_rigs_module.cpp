#include <algorithm>
#include <memory>

#include "cria/export.h"
#include "engine/backend/cuda/step_packer.h"
#include "engine/backend/modules.h"
#include "kernels/cpu/buffer.h"
#include "tools/bench/cuda_rigs.h"
#include "tools/bench/cuda_sampler_rig.h"

namespace cria::bench {
namespace {

bool has_device(int ordinal) {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess && ordinal < count;
}

Packing make_packing(const Capacity& capacity, const HeadShape& shape) {
  const cuda::AttentionGrid grid{.teams = 2 * 132 / shape.kv_heads,
                                 .tile_tokens = 64 / shape.group()};
  cuda::StepPacker packer(capacity, {{{.cache = {shape}, .tables = {0}}, grid, capacity}});
  const auto block = std::make_shared<cpu::Buffer<std::byte>>(packer.max_bytes());
  return [packer, block](const Step& step) mutable {
    packer.pack(step, block->data(), block->data());
  };
}

AttentionFacts attention_facts(const AttentionLayout& layout, const Capacity& capacity,
                               const Step& step) {
  const AttentionLayout::Kind& kind = layout.kinds.front();
  const cuda::AttentionSetup setup(
      kind, cuda::attention_grid(cuda::make_queue(nullptr), kind.cache), capacity);
  AttentionPlan plan;
  plan.build({step.sequences, step.tables(capacity.groups()), kind.tables, kind.window},
             setup.limits);
  // A stage is 64 dimensions of a chunk's keys or values.
  const LayerCache slice{.shape = {.head_dim = 64}, .eight_bit = kind.cache.eight_bit};
  AttentionFacts facts{setup.grid.stages, kChunkPages * slice.half_bytes(), setup.grid.team_blocks,
                       std::vector<int>(plan.teams()), static_cast<int>(plan.merges.size())};
  for (int team = 0; team < plan.teams(); ++team) {
    for (int index = plan.team_starts[team]; index < plan.team_starts[team + 1]; ++index) {
      const AttentionPiece& piece = plan.pieces[index];
      facts.team_chunks[team] += ceil_div(piece.end_key - piece.first_chunk_key(), kChunkKeys);
    }
  }
  for (const AttentionMerge& merge : plan.merges) {
    facts.longest_merge = std::max(facts.longest_merge, merge.count);
  }
  return facts;
}

constexpr CudaRigs kRigs = {has_device, open_cuda_sampler_rig, make_packing, attention_facts};

}  // namespace
}  // namespace cria::bench

extern "C" CRIA_API const cria::Module<const cria::bench::CudaRigs> cria_module = {
    CRIA_VERSION, &cria::bench::kRigs};
