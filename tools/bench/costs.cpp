#include "tools/bench/costs.h"

#include <algorithm>
#include <cmath>
#include <initializer_list>

#include "kernels/attention/layer_cache.h"

namespace cria::bench {
namespace {

/// Adds up the launches of each operation, as the back ends' blocks name them.
class CostCounter {
 public:
  CostCounter(const Model& model, std::span<const SequenceSpan> sequences, CacheUse use)
      : model_(model), sequences_(sequences), use_(use) {
    for (const SequenceSpan& sequence : sequences) tokens_ += sequence.token_count;
  }

  void count(const Embedding&) {}

  void count(const Attention& block) {
    add_matmul("qkv", {&block.query.weight, &block.key.weight, &block.value.weight}, tokens_);
    double keys = 0;
    double pairs = 0;
    for (const SequenceSpan& sequence : sequences_) {
      const int length = sequence.position + sequence.token_count;
      const int window = block.window > 0 ? block.window : length;
      const int first = oldest_key(sequence.position, block.window);
      keys += length - (keys > 0 ? std::max(first, use_.shared_tokens) : first);
      for (int end = sequence.position + 1; end <= length; ++end) pairs += std::min(end, window);
    }
    const LayerCache cache{.shape = block.heads, .eight_bit = use_.eight_bit};
    add("attention", keys * static_cast<double>(cache.page_bytes()) / kPageTokens,
        pairs * block.heads.q_width() * 4);
    add_matmul("output", {&block.output.weight}, tokens_);
  }

  void count(const Mlp& block) {
    add_matmul("mlp_in", {&block.gate.weight, &block.up.weight}, tokens_);
    add_matmul("mlp_out", {&block.down.weight}, tokens_);
  }

  /// As if each token chose at random, which is exact for one token.
  void count(const Experts& block) {
    if (block.shared) count(block.shared->mlp);
    const auto& [gate, up, down] = block.experts.front();
    const auto tokens = static_cast<double>(tokens_);
    const double read = block.router.rows * (1 - std::pow(1 - block.chosen_share(), tokens));
    const size_t bytes = gate.loaded_bytes() + up.loaded_bytes() + down.loaded_bytes();
    add("experts",
        read * static_cast<double>(bytes) + static_cast<double>(block.router.loaded_bytes()),
        2 * tokens * static_cast<double>(3 * up.size() * block.chosen + block.router.size()));
  }

  void count(const LayerEmbeddings& block) {
    add_matmul("layer_inputs", {&block.projection}, tokens_);
  }
  void count(const LayerInput& block) {
    add_matmul("layer_inputs", {&block.gate, &block.down.weight}, tokens_);
  }

  void count(const Head& block) {
    add_matmul("logits", {model_.tied() ? &model_.embedding.tokens : &block.weight},
               sequences_.size());
  }

  std::vector<Cost> costs;

 private:
  void add(std::string_view operation, double bytes, double flops) {
    auto cost = std::ranges::find(costs, operation, &Cost::operation);
    if (cost == costs.end()) cost = costs.insert(cost, {std::string(operation)});
    ++cost->launches;
    cost->bytes += bytes;
    cost->flops += flops;
  }

  void add_matmul(std::string_view operation, std::initializer_list<const Tensor*> parts,
                  size_t tokens) {
    size_t bytes = 0;
    size_t weights = 0;
    for (const Tensor* part : parts) {
      bytes += part->loaded_bytes();
      weights += part->size();
    }
    add(operation, static_cast<double>(bytes), static_cast<double>(2 * weights * tokens));
  }

  const Model& model_;
  std::span<const SequenceSpan> sequences_;
  CacheUse use_;
  size_t tokens_ = 0;
};

}  // namespace

std::vector<Cost> costs_of(const Model& model, std::span<const SequenceSpan> sequences,
                           CacheUse use) {
  CostCounter counter(model, sequences, use);
  model.for_each_block([&](const auto& block) { counter.count(block); });
  Cost whole{.launches = 1};
  for (const Cost& cost : counter.costs) {
    whole.bytes += cost.bytes;
    whole.flops += cost.flops;
  }
  counter.costs.push_back(whole);
  return counter.costs;
}

}  // namespace cria::bench
