#include "engine/backend/cpu/blocks/attention.h"

#include <algorithm>

#include "engine/backend/cpu/blocks/blocks.h"
#include "engine/backend/cpu/projection.h"
#include "kernels/cpu/attention/rope.h"
#include "kernels/cpu/norm.h"

namespace cria::cpu {
namespace {

/// In place, over [count][head_dim]. A norm with no gain does nothing.
void normalise_heads(const Loader::Norm& norm, int count, int head_dim, float* heads) {
  if (norm.gain.empty()) return;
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
  int rope_index;
  int cache_layer;

  void operator()(const StepContext& context) const {
    const AttentionSpace& space = context.workspace.attention;
    project_normalised(context, norm, qkv, space.heads.qkv_width());
    // A page's keys are interleaved by token, so neighbouring tokens go to one thread.
    context.pool.run(ceil_div(context.tokens(), kPageTokens), [&](int task) {
      const int end = std::min((task + 1) * kPageTokens, context.tokens());
      for (int row = task * kPageTokens; row < end; ++row) finish_token(context, row);
    });
  }

  void finish_token(const StepContext& context, size_t row) const {
    const AttentionSpace& space = context.workspace.attention;
    const HeadShape& shape = space.heads;
    float* queries = &context.workspace.projected[row * shape.qkv_width()];
    float* keys = queries + shape.q_width();
    normalise_heads(query_norm, shape.heads, shape.head_dim, queries);
    normalise_heads(key_norm, shape.kv_heads, shape.head_dim, keys);
    const AttentionSpace::Rotations& rotations = space.rotations[rope_index];
    if (!rotations.frequencies.empty()) {
      rope(&rotations.of_tokens[row * shape.head_dim], shape.heads + shape.kv_heads, shape.head_dim,
           queries);
    }
    context.cache.layer(cache_layer).write(space.cache_indices[row], keys, keys + shape.kv_width());
  }
};

/// Writes [tokens][heads][head_dim] to `hidden`.
struct Attend {
  int cache_layer;
  float score_divisor;
  int window;

  void operator()(const StepContext& context) const {
    const Workspace& workspace = context.workspace;
    attention(context.pool, workspace.attention.tasks,
              {.cache = context.cache.layer(cache_layer),
               .pages = context.step.pages.data(),
               .queries = workspace.projected.data(),
               .query_stride = static_cast<size_t>(workspace.attention.heads.qkv_width()),
               .out = workspace.hidden.data(),
               .score_divisor = score_divisor,
               .window = window});
  }
};

}  // namespace

void add_block(const Attention& block, PassBuilder& builder) {
  Loader& load = builder.load;
  const int cache_layer = builder.cache_layers_taken++;
  builder.pass.add("qkv", ProjectQkv{.norm = load.norm(block.norm),
                                     .qkv = load.linear(block.query, block.key, block.value),
                                     .query_norm = load.norm(block.query_norm),
                                     .key_norm = load.norm(block.key_norm),
                                     .rope_index = builder.attention.rope_index(block),
                                     .cache_layer = cache_layer});
  builder.pass.add("attention", Attend{cache_layer, block.score_divisor(), block.window});
  builder.pass.add("output", AddToResidual{load.linear(block.output), block.output_multiplier});
}

ScratchWidths scratch_widths(const Attention& block) {
  return {.projected = static_cast<size_t>(block.heads.qkv_width()),
          .hidden = static_cast<size_t>(block.heads.q_width())};
}

AttentionSpace::AttentionSpace(const AttentionLayout& layout, size_t most_tokens)
    : heads(layout.heads), cache_indices(most_tokens) {
  for (const std::optional<Rope>& rope : layout.ropes) {
    Rotations& added = rotations.emplace_back();
    if (!rope) continue;
    added = {rope_frequencies(*rope, heads.head_dim), static_cast<float>(rope->attention_factor),
             Buffer<float>(most_tokens * heads.head_dim)};
  }
}

void AttentionSpace::plan(const Step& step, int threads) {
  plan_attention(step.sequences, heads, threads, tasks);
  for (const SequenceSpan& sequence : step.sequences) {
    for (int i = 0; i < sequence.token_count; ++i) {
      const size_t row = sequence.first_token + i;
      const int position = sequence.position + i;
      cache_indices[row] = cache_index(&step.pages[sequence.first_page], position);
      for (const Rotations& rope : rotations) {
        if (rope.frequencies.empty()) continue;
        rope_rotation(rope.frequencies, rope.factor, position,
                      &rope.of_tokens[row * heads.head_dim]);
      }
    }
  }
}

}  // namespace cria::cpu
