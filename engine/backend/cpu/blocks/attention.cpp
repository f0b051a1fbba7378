#include "engine/backend/cpu/blocks/attention.h"

#include <algorithm>

#include "engine/backend/cpu/blocks/blocks.h"
#include "engine/backend/cpu/projection.h"
#include "kernels/cpu/attention/cache_write.h"
#include "kernels/cpu/attention/rope.h"
#include "kernels/cpu/norm.h"

namespace cria::cpu {
namespace {

/// In place, over [count][head_dim].
void normalise_heads(const Loader::Norm& norm, int count, int head_dim, float* heads) {
  for (float* head = heads; head != heads + count * head_dim; head += head_dim) {
    rms_norm(head, norm.gain.data(), head_dim, norm.epsilon, head);
  }
}

/// Leaves each token's queries at the start of its row of `projected`, and caches its keys and
/// values.
struct ProjectQkv {
  Loader::Norm norm;
  Loader::Linear qkv;
  Loader::Norm query_norm, key_norm;
  bool normalises_values;
  int kv_parts;
  QueryGrowth growth;
  AttentionLayout::Share share;

  void operator()(const StepContext& context) const {
    project_normalised(context, norm, qkv, share.place.cache.shape.qkv_width());
    // A page's keys are interleaved by token, so neighbouring tokens go to one thread.
    context.pool.run(ceil_div(context.tokens(), kPageTokens), [&](int task) {
      const int end = std::min((task + 1) * kPageTokens, context.tokens());
      for (int row = task * kPageTokens; row < end; ++row) finish_token(context, row);
    });
  }

  void finish_token(const StepContext& context, size_t row) const {
    const AttentionSpace& space = context.workspace.attention;
    const LayerCache cache = context.cache.layer(share.place);
    const HeadShape& shape = cache.shape;
    float* queries = &context.workspace.projected[row * shape.qkv_width()];
    float* keys = queries + shape.q_width();
    float* values = keys + shape.kv_width();
    const int key_heads = kv_parts > 0 ? shape.kv_heads : 0;
    if (kv_parts == 1) std::copy(keys, values, values);
    if (!query_norm.gain.empty()) {
      normalise_heads(query_norm, shape.heads, shape.head_dim, queries);
      normalise_heads(key_norm, key_heads, shape.head_dim, keys);
    }
    if (normalises_values) {
      normalise_heads({.epsilon = query_norm.epsilon}, key_heads, shape.head_dim, values);
    }
    const float* rotation =
        &space.rotations[2 * (row * space.layout.pair_count + share.first_pair)];
    rope(rotation, share.pairs, shape.heads + key_heads, shape.head_dim, queries);
    if (growth.rate > 0) {
      const float factor = growth.at(space.positions[row]);
      for (float& query : std::span(queries, keys)) query *= factor;
    }
    if (cache.eight_bit) {
      spread_outliers(queries, shape.heads, shape.head_dim, /*are_keys=*/false);
      spread_outliers(keys, key_heads, shape.head_dim, /*are_keys=*/true);
    }
    if (kv_parts == 0) return;
    write_to_cache(cache, space.cache_indices[cache.table * context.step.tokens.size() + row], keys,
                   values);
  }
};

/// Writes [tokens][heads][head_dim] to `hidden`.
struct Attend {
  AttentionLayout::Share share;
  ScoreRule rule;
  int window;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    const AttentionSpace& space = workspace.attention;
    attention(context.pool, space.plans[share.kind],
              {.cache = context.cache.layer(share.place),
               .tables = space.tables,
               .queries = workspace.projected.data(),
               .query_stride = static_cast<size_t>(share.place.cache.shape.qkv_width()),
               .out = workspace.hidden.data(),
               .rule = rule,
               .window = window,
               .partial_sums = space.partial_sums.data(),
               .partial_softmaxes = space.partial_softmaxes.data()});
  }
};

size_t partial_bytes(const AttentionLayout::Kind& kind) {
  return kind.cache.shape.q_width() * sizeof(float);
}

/// Partial results may not make a small model much larger.
PlanLimits limits_for(const AttentionLayout::Kind& kind, const Capacity& capacity, int threads) {
  constexpr size_t kWeightBytesForEach = 32;
  constexpr size_t kAlwaysAllowed = 64;
  PlanLimits limits = attention_limits(kind.cache.shape, threads);
  limits.make_room_for(capacity.step_tokens, capacity.sequences, capacity.context);
  const size_t allowed = capacity.weight_bytes / kWeightBytesForEach / partial_bytes(kind);
  limits.partials =
      static_cast<int>(std::min<size_t>(limits.partials, std::max(allowed, kAlwaysAllowed)));
  return limits;
}

}  // namespace

void add_block(const Attention& block, PassBuilder& builder) {
  Loader& load = builder.load;
  const AttentionLayout::Share& share = builder.attention.shares[builder.attention_blocks++];
  builder.pass.add("qkv", ProjectQkv{.norm = load.norm(block.norm),
                                     .qkv = load.linear(block.query, block.key, block.value),
                                     .query_norm = load.norm(block.query_norm),
                                     .key_norm = load.norm(block.key_norm),
                                     .normalises_values = block.normalises_values,
                                     .kv_parts = block.kv_parts(),
                                     .growth = block.query_growth,
                                     .share = share});
  builder.pass.add("attention", Attend{share, {block.score_scale(), block.soft_cap}, block.window});
  builder.pass.add("output", AddToResidual{load.linear(block.output), load.norm(block.output_norm),
                                           block.output_multiplier});
}

ScratchWidths scratch_widths(const Attention& block) {
  return {.projected = static_cast<size_t>(block.heads.qkv_width()),
          .hidden = static_cast<size_t>(block.heads.q_width())};
}

AttentionSpace::AttentionSpace(const AttentionLayout& model_layout, const Capacity& capacity,
                               int threads)
    : layout(model_layout),
      plans(layout.kinds.size()),
      cache_indices(static_cast<size_t>(capacity.groups()) * capacity.step_tokens),
      positions(capacity.step_tokens),
      rotations(size_t{2} * layout.pair_count * capacity.step_tokens + 1),
      partial_sums(bytes(layout, capacity, threads) / sizeof(float)),
      partial_softmaxes(partial_sums.size() / kHeadDimStep) {
  for (const auto& kind : layout.kinds) limits.push_back(limits_for(kind, capacity, threads));
}

size_t AttentionSpace::bytes(const AttentionLayout& layout, const Capacity& capacity, int threads) {
  size_t most = 0;
  for (const AttentionLayout::Kind& kind : layout.kinds) {
    most = std::max(most, limits_for(kind, capacity, threads).partials * partial_bytes(kind));
  }
  return most;
}

void AttentionSpace::plan(const Step& step) {
  tables = step.tables(static_cast<int>(layout.cache.windows.size()));
  for (size_t index = 0; const AttentionLayout::Kind& kind : layout.kinds) {
    plans[index].build({step.sequences, tables, kind.tables, kind.window}, limits[index]);
    ++index;
  }
  step.locate_tokens(tables.count, cache_indices.data(), step.tokens.size());
  for (const SequenceSpan& sequence : step.sequences) {
    for (int i = 0; i < sequence.token_count; ++i) {
      const size_t row = sequence.first_token + i;
      positions[row] = sequence.position + i;
      for (const AttentionLayout::Rotation& rotation : layout.rotations) {
        rope_rotation(rotation.frequencies, rotation.factor, sequence.position + i,
                      &rotations[2 * (row * layout.pair_count + rotation.first_pair)]);
      }
    }
  }
}

}  // namespace cria::cpu
