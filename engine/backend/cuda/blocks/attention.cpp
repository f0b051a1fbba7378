#include "engine/backend/cuda/blocks/attention.h"

#include <algorithm>
#include <vector>

#include "engine/backend/cuda/blocks/blocks.h"
#include "engine/backend/cuda/projection.h"

namespace cria::cuda {
namespace {

LayerCache locate(const KvCache& cache, const CacheLayout::Place& place) {
  LayerCache layer = place.cache;
  layer.data = cache.slab(place.slab, 0) + place.offset;
  layer.page_stride = cache.slab_bytes;
  return layer;
}

/// Whether the qkv matmul's epilogue can do all that comes before attention.
bool fits_epilogue(const Attention& block, bool eight_bit_cache) {
  const int turned = block.rope ? block.rope->dimensions : 0;
  return !eight_bit_cache && block.query_norm.gain.empty() && block.query_growth.rate == 0 &&
         block.kv_parts() == 2 && !block.normalises_values &&
         (turned == 0 || turned == block.heads.head_dim);
}

/// Writes the rotated queries to `queries`, and caches the keys and values.
struct ProjectQkv {
  Loader::Norm norm;
  Loader::Linear qkv;
  HeadNorms head_norms;
  QueryGrowth growth;
  AttentionLayout::Share share;
  int kv_parts;
  bool is_fused;

  void operator()(StepContext& context) const {
    const AttentionSpace& space = context.workspace.attention;
    const LayerCache cache = locate(context.cache, share.place);
    const int tokens = context.step.token_count;
    const HeadTargets targets{.cache = cache,
                              .cache_indices = context.step.cache_indices + cache.table * tokens,
                              .rotations = space.rotations + share.first_pair,
                              .rotation_stride = space.rotation_count,
                              .rotated_pairs = share.pairs};
    if (is_fused) {
      return project_normalised(context, norm, qkv.weight, {tokens},
                                {.kind = Epilogue::Kind::qkv,
                                 .bias = qkv.bias,
                                 .halves = space.queries,
                                 .stride = static_cast<size_t>(cache.shape.q_width()),
                                 .dtype = cache.dtype,
                                 .heads = targets});
    }
    float* products = context.workspace.products;
    project_normalised(context, norm, qkv.weight, {tokens},
                       {.floats = products, .stride = static_cast<size_t>(qkv.weight.rows)});
    finish_heads(context.queue, {products, tokens, qkv.bias, head_norms, targets, cache.eight_bit,
                                 space.queries, growth, context.step.tokens, kv_parts});
  }
};

/// Writes [tokens][heads][head_dim] to `hidden`.
struct Attend {
  AttentionLayout::Share share;
  ScoreRule rule;
  int window;

  void operator()(const StepContext& context) const {
    const AttentionSpace& space = context.workspace.attention;
    const DeviceStep& step = context.step;
    const AttentionGrid& grid = context.attention[share.kind].grid;
    attention(context.queue, grid, std::min(grid.teams, step.most_teams),
              {.cache = locate(context.cache, share.place),
               .queries = space.queries,
               .out = context.workspace.hidden,
               .out_dtype = context.dtype,
               .rule = rule,
               .window = window,
               .plan = step.plans + share.kind,
               .workspace = space.workspace});
  }
};

std::vector<float2> frequency_table(const AttentionLayout& layout) {
  std::vector<float2> table;
  for (const AttentionLayout::Rotation& rotation : layout.rotations) {
    for (const float frequency : rotation.frequencies)
      table.push_back({frequency, rotation.factor});
  }
  return table;
}

Queue with_most_blocks(Queue queue) {
  queue.tuning.attention_blocks = Tuning().attention_blocks;
  queue.tuning.carveout = Tuning().carveout;
  return queue;
}

}  // namespace

void add_block(const Attention& block, PassBuilder& builder) {
  Loader& load = builder.load;
  const AttentionLayout::Share& share = builder.attention.shares[builder.attention_blocks++];
  builder.pass.add(
      "qkv",
      ProjectQkv{
          .norm = load.norm(block.norm),
          .qkv = load.paired_linear(block.heads.head_dim / 2, block.query, block.key, block.value),
          .head_norms = {load.vector(block.query_norm.gain), load.vector(block.key_norm.gain),
                         block.query_norm.epsilon, block.normalises_values},
          .growth = block.query_growth,
          .share = share,
          .kv_parts = block.kv_parts(),
          .is_fused = fits_epilogue(block, share.place.cache.eight_bit)});
  builder.pass.add("attention", Attend{share, {block.score_scale(), block.soft_cap}, block.window});
  builder.pass.add("output", AddToResidual{load.linear(block.output), load.norm(block.output_norm),
                                           block.output_multiplier});
}

ScratchWidths scratch_widths(const Attention& block, const BackendOptions& options) {
  const int qkv_width = block.heads.qkv_width();
  const bool fused =
      fits_epilogue(block, options.eight_bit_cache) &&
      surely_share_a_matmul({&block.query.weight, &block.key.weight, &block.value.weight},
                            block.heads.head_dim / 2);
  return {.hidden = block.heads.q_width(),
          .products = std::max(fused ? 0 : qkv_width, block.output_norm.gain.columns),
          .blas_products = std::max(qkv_width, block.output.weight.rows)};
}

std::vector<AttentionSetup> set_up_attention(const Queue& queue, const AttentionLayout& layout,
                                             const Capacity& capacity) {
  std::vector<AttentionSetup> setups;
  setups.reserve(layout.kinds.size());
  for (const AttentionLayout::Kind& kind : layout.kinds) {
    setups.emplace_back(kind, attention_grid(queue, kind.cache), capacity);
  }
  return setups;
}

AttentionSpace::AttentionSpace(DeviceMemory& memory, const Queue& queue,
                               const AttentionLayout& layout, const Capacity& capacity)
    : largest_setups(set_up_attention(with_most_blocks(queue), layout, capacity)),
      rotation_count(layout.pair_count) {
  const size_t tokens = capacity.step_tokens;
  if (rotation_count > 0) {
    frequencies = memory.upload(frequency_table(layout));
    rotations = memory.allocate<float2>(tokens * rotation_count);
  }
  size_t query_width = 0;
  size_t partial_sums = 0;
  size_t partial_softmaxes = 0;
  size_t earlier_segments = 0;
  int kv_heads = 0;
  for (const auto& [kind, grid, limits] : largest_setups) {
    const HeadShape& shape = kind.cache.shape;
    const size_t partials = limits.partials;
    query_width = std::max<size_t>(query_width, shape.q_width());
    partial_sums = std::max(partial_sums, partials * shape.q_width());
    partial_softmaxes = std::max(partial_softmaxes, partials * shape.heads);
    earlier_segments =
        std::max(earlier_segments, grid.block_floats * grid.teams * grid.team_blocks);
    kv_heads = std::max(kv_heads, shape.kv_heads);
  }
  queries = memory.allocate<Bits16>(tokens * query_width);
  workspace = {memory.allocate<float>(partial_sums),
               memory.allocate<PartialSoftmax>(partial_softmaxes),
               memory.allocate<float>(earlier_segments), memory.allocate_zeroed<Meeting>(kv_heads)};
}

}  // namespace cria::cuda
