#include "engine/backend/cpu/workspace.h"

#include <algorithm>

#include "engine/backend/cpu/blocks/blocks.h"

namespace cria::cpu {
namespace {

ScratchWidths widest_scratch(const Model& model) {
  ScratchWidths widest{.staged = static_cast<size_t>(model.hidden_size())};
  model.for_each_layer_block(
      [&](const auto& block) { widest = wider(widest, scratch_widths(block)); });
  widest.staged = std::max(widest.staged, widest.hidden);
  return widest;
}

}  // namespace

ScratchWidths wider(const ScratchWidths& a, const ScratchWidths& b) {
  return {std::max(a.projected, b.projected), std::max(a.hidden, b.hidden),
          std::max(a.staged, b.staged), std::max(a.routed, b.routed),
          std::max(a.layer_inputs, b.layer_inputs)};
}

Workspace::Workspace(const Model& model, const AttentionLayout& layout, const Capacity& capacity,
                     int threads)
    : hidden_size(model.hidden_size()),
      residual(capacity.step_tokens * hidden_size),
      normalised(residual.size()),
      projected(capacity.step_tokens * widest_scratch(model).projected),
      hidden(capacity.step_tokens * widest_scratch(model).hidden),
      staged(capacity.step_tokens * widest_scratch(model).staged),
      routed(capacity.step_tokens * widest_scratch(model).routed),
      layer_input_stride(widest_scratch(model).layer_inputs),
      layer_inputs(capacity.step_tokens * layer_input_stride),
      attention(layout, capacity, threads),
      experts(model, capacity.step_tokens),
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
  const size_t per_token = 2 * width + scratch.projected + scratch.hidden + scratch.staged +
                           scratch.routed + scratch.layer_inputs;
  const size_t for_head = model.head.pools ? (capacity.pages + capacity.logit_rows) * width
                                           : size_t{2} * capacity.logit_rows * model.vocab_size();
  return sizeof(float) * (capacity.step_tokens * per_token + for_head);
}

}  // namespace cria::cpu
