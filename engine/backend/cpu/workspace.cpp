#include "engine/backend/cpu/workspace.h"

#include <algorithm>

#include "engine/backend/cpu/blocks/blocks.h"

namespace cria::cpu {
namespace {

ScratchWidths widest_scratch(const Model& model) {
  ScratchWidths widest;
  model.for_each_layer_block([&](const auto& block) {
    const ScratchWidths widths = scratch_widths(block);
    widest = {std::max(widest.projected, widths.projected), std::max(widest.hidden, widths.hidden)};
  });
  return widest;
}

}  // namespace

Workspace::Workspace(const Model& model, const AttentionLayout& layout, const Capacity& capacity,
                     int threads)
    : hidden_size(model.hidden_size()),
      residual(capacity.step_tokens * hidden_size),
      normalised(residual.size()),
      projected(capacity.step_tokens * widest_scratch(model).projected),
      hidden(capacity.step_tokens * widest_scratch(model).hidden),
      staged(std::max(normalised.size(), hidden.size())),
      attention(layout, capacity, threads),
      logit_stride(round_up(model.vocab_size(), 16)),
      logits(capacity.logit_rows * logit_stride),
      slot_tokens(capacity.sequences) {
  if (!model.head.pools) return;
  page_sums = Buffer<float>(capacity.pages * hidden_size);
  embeddings = Buffer<float>(capacity.logit_rows * hidden_size);
}

size_t Workspace::bytes(const Model& model, const Capacity& capacity) {
  const ScratchWidths scratch = widest_scratch(model);
  const size_t width = model.hidden_size();
  const size_t per_token =
      2 * width + scratch.projected + scratch.hidden + std::max(width, scratch.hidden);
  const size_t for_head = model.head.pools ? (capacity.pages + capacity.logit_rows) * width
                                           : size_t{2} * capacity.logit_rows * model.vocab_size();
  return sizeof(float) * (capacity.step_tokens * per_token + for_head);
}

}  // namespace cria::cpu
