#include "engine/backend/cuda/blocks/attention.h"

#include <algorithm>
#include <vector>

#include "engine/backend/cuda/blocks/blocks.h"
#include "engine/backend/cuda/projection.h"

namespace cria::cuda {
namespace {

/// Writes the rotated queries to `queries`, and caches the keys and values.
struct ProjectQkv {
  Loader::Norm norm;
  Loader::Linear qkv;
  HeadNorms head_norms;
  size_t rope_index;
  int cache_layer;

  void operator()(StepContext& context) const {
    const AttentionSpace& space = context.workspace.attention;
    const LayerCache cache = context.cache.layer(cache_layer);
    const int tokens = context.step.token_count;
    const Epilogue epilogue{
        .kind = Epilogue::Kind::qkv,
        .bias = qkv.bias,
        .halves = space.queries,
        .stride = static_cast<size_t>(cache.shape.q_width()),
        .dtype = cache.dtype,
        .cache = cache,
        .tokens = context.step.tokens,
        .rotations = space.rotations + rope_index * tokens * (cache.shape.head_dim / 2)};
    if (head_norms.query_gain == nullptr) {
      return project_normalised(context, norm, qkv.weight, {tokens}, epilogue);
    }
    float* products = context.workspace.products;
    project_normalised(context, norm, qkv.weight, {tokens},
                       {.floats = products, .stride = static_cast<size_t>(qkv.weight.rows)});
    apply_head_norms(context.queue, products, tokens, head_norms, epilogue);
  }
};

/// Writes [tokens][heads][head_dim] to `hidden`.
struct Attend {
  int cache_layer;
  float exponent_scale;
  int window;

  void operator()(const StepContext& context) const {
    const DeviceStep& step = context.step;
    const AttentionSpace& space = context.workspace.attention;
    const AttentionArguments arguments{.cache = context.cache.layer(cache_layer),
                                       .queries = space.queries,
                                       .out = context.workspace.hidden,
                                       .out_dtype = context.types.activations,
                                       .exponent_scale = exponent_scale,
                                       .window = window};
    if (step.most_chunks > 0) {
      DecodeWork work = space.decode;
      work.chunks = step.chunks;
      work.count = step.chunk_count;
      work.most = step.most_chunks;
      decode_attention(context.queue, arguments, work);
    }
    if (step.tile_count > 0) {
      prefill_attention(context.queue, arguments, step.tiles, step.tile_count, step.pages);
    }
  }
};

std::vector<float2> frequency_table(const AttentionLayout& layout) {
  std::vector<float2> table;
  for (const std::optional<Rope>& rope : layout.ropes) {
    // For a block with no RoPE, a turn by no angle, which changes nothing, exactly.
    const std::vector<float> frequencies = rope ? rope_frequencies(*rope, layout.heads.head_dim)
                                                : std::vector<float>(layout.heads.head_dim / 2);
    const float factor = rope ? static_cast<float>(rope->attention_factor) : 1;
    for (const float frequency : frequencies) table.push_back({frequency, factor});
  }
  return table;
}

}  // namespace

void add_block(const Attention& block, PassBuilder& builder) {
  Loader& load = builder.load;
  const int cache_layer = builder.cache_layers_taken++;
  builder.pass.add(
      "qkv", ProjectQkv{.norm = load.norm(block.norm),
                        .qkv = load.paired_linear(block.heads.head_dim / 2, block.query, block.key,
                                                  block.value),
                        .head_norms = {load.vector(block.query_norm.gain),
                                       load.vector(block.key_norm.gain), block.query_norm.epsilon},
                        .rope_index = static_cast<size_t>(builder.attention.rope_index(block)),
                        .cache_layer = cache_layer});
  builder.pass.add("attention", Attend{cache_layer, exponent_scale_for(block.score_divisor()),
                                       block.window > 0 ? block.window : kNoWindow});
  builder.pass.add("output", AddToResidual{load.linear(block.output), block.output_multiplier});
}

ScratchWidths scratch_widths(const Attention& block) {
  const int qkv_width = block.heads.qkv_width();
  const bool fused =
      block.query_norm.gain.empty() &&
      surely_share_a_matmul({&block.query.weight, &block.key.weight, &block.value.weight},
                            block.heads.head_dim / 2);
  return {.hidden = block.heads.q_width(),
          .products = fused ? 0 : qkv_width,
          .blas_products = std::max(qkv_width, block.output.weight.rows)};
}

AttentionSpace::AttentionSpace(DeviceMemory& memory, const AttentionLayout& layout,
                               const Capacity& capacity)
    : rope_count(static_cast<int>(layout.ropes.size())),
      frequencies(memory.upload(frequency_table(layout))) {
  const HeadShape& shape = layout.heads;
  const size_t tokens = capacity.step_tokens;
  rotations = memory.allocate<float2>(rope_count * tokens * shape.head_dim / 2);
  queries = memory.allocate<Bits16>(tokens * shape.q_width());
  const size_t chunks = StepPacker(capacity, shape).max_chunks();
  decode.partial_sums = memory.allocate<float>(chunks * shape.q_width());
  decode.partial_scales = memory.allocate<float2>(chunks * shape.heads);
  decode.counters = memory.allocate_zeroed<unsigned>(chunks * shape.kv_heads);
}

}  // namespace cria::cuda
