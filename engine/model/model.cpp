#include "engine/model/model.h"

#include <algorithm>

namespace cria {
namespace {

size_t bytes_of(const Experts::Expert& expert) {
  return expert.gate.loaded_bytes() + expert.up.loaded_bytes() + expert.down.loaded_bytes();
}

}  // namespace

std::vector<const Tensor*> Experts::matrices() const {
  std::vector<const Tensor*> all = shared ? shared->mlp.matrices() : std::vector<const Tensor*>();
  all.push_back(&router);
  for (const Expert& expert : experts)
    all.insert(all.end(), {&expert.gate, &expert.up, &expert.down});
  return all;
}

std::vector<const Tensor*> Experts::vectors() const {
  std::vector<const Tensor*> all = shared ? shared->mlp.vectors() : std::vector<const Tensor*>();
  all.insert(all.end(), {&norm.gain, &router_norm.gain, &expert_gains});
  if (!shared) return all;
  all.insert(all.end(),
             {&shared->routed_norm.gain, &shared->output_norm.gain, &shared->residual_gain});
  return all;
}

void Model::use_long_context() {
  if (long_context <= max_context) return;
  max_context = long_context;
  for (Layer& layer : layers) {
    for (Block& block : layer) {
      auto* attention = std::get_if<Attention>(&block);
      if (attention == nullptr || !attention->rope || attention->rope->long_divisors.empty())
        continue;
      attention->rope->divisors = attention->rope->long_divisors;
    }
  }
}

std::vector<const Tensor*> Model::matrices() const {
  std::vector<const Tensor*> all;
  for_each_block([&](const auto& block) {
    for (const Tensor* matrix : block.matrices()) {
      if (!matrix->empty()) all.push_back(matrix);
    }
  });
  return all;
}

int64_t Model::parameters() const {
  size_t count = 0;
  for_each_block([&](const auto& block) {
    for (const Tensor* matrix : block.matrices()) count += matrix->size();
    for (const Tensor* vector : block.vectors()) count += vector->size();
  });
  return static_cast<int64_t>(count);
}

size_t Model::weight_bytes() const {
  size_t bytes = 0;
  for_each_block([&](const auto& block) {
    for (const Tensor* matrix : block.matrices()) bytes += matrix->loaded_bytes();
    for (const Tensor* vector : block.vectors()) bytes += vector->loaded_bytes();
  });
  return bytes;
}

size_t Model::active_bytes() const {
  size_t unread = tied() && !head.pools ? 0 : embedding.tokens.loaded_bytes();
  for (const LayerEmbeddings* block : blocks_of<LayerEmbeddings>()) {
    unread += block->tokens.loaded_bytes();
  }
  for (const Experts* block : blocks_of<Experts>()) {
    unread += (block->experts.size() - block->chosen) * bytes_of(block->experts.front());
  }
  return weight_bytes() - unread;
}

size_t Model::chosen_expert_bytes() const {
  size_t bytes = 0;
  for (const Experts* block : blocks_of<Experts>()) {
    bytes += block->chosen * bytes_of(block->experts.front());
  }
  return bytes;
}

RoutingRule Model::widest_routing() const {
  RoutingRule widest;
  for (const Experts* block : blocks_of<Experts>()) {
    widest = {std::max(widest.experts, block->router.rows), std::max(widest.chosen, block->chosen)};
  }
  return widest;
}

bool Model::quantised() const {
  return std::ranges::any_of(matrices(),
                             [](const Tensor* matrix) { return matrix->quantised != nullptr; });
}

}  // namespace cria
