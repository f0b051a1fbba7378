#include "tools/bench/costs.h"

#include <algorithm>

namespace cria::bench {
namespace {

Cost attention_cost(const ModelConfig& config, std::span<const SequenceSpan> sequences) {
  double keys = 0;
  double pairs = 0;
  for (const SequenceSpan& sequence : sequences) {
    const int length = sequence.position + sequence.token_count;
    for (int layer = 0; layer < config.layers; ++layer) {
      const int window = config.window(layer) > 0 ? config.window(layer) : length;
      keys += std::min(length, window + sequence.token_count - 1);
      for (int end = sequence.position + 1; end <= length; ++end) pairs += std::min(end, window);
    }
  }
  return {"attention", Operation::attention, config.layers,
          keys * config.attention.kv_width() * 2 * sizeof(Bits16),
          pairs * config.attention.q_width() * 4};
}

}  // namespace

std::vector<Cost> costs_of(const Checkpoint& checkpoint, std::span<const SequenceSpan> sequences) {
  const ModelConfig& config = checkpoint.config;
  const auto matmul = [](const char* name, Operation operation, int launches, size_t weights,
                         size_t tokens) {
    const double all = static_cast<double>(weights) * launches;
    return Cost{name, operation, launches, all * sizeof(Bits16),
                2 * all * static_cast<double>(tokens)};
  };
  size_t step_tokens = 0;
  for (const SequenceSpan& sequence : sequences) step_tokens += sequence.token_count;
  const auto in_layers = [&](const char* name, Operation operation, size_t weights) {
    return matmul(name, operation, config.layers, weights, step_tokens);
  };
  const LayerTensors& layer = checkpoint.layers.front();
  std::vector<Cost> costs = {
      in_layers("qkv", Operation::qkv,
                layer.query.weight.size() + layer.key.weight.size() + layer.value.weight.size()),
      attention_cost(config, sequences),
      in_layers("output", Operation::output, layer.output.weight.size()),
      in_layers("mlp_in", Operation::mlp_in, layer.gate.weight.size() + layer.up.weight.size()),
      in_layers("mlp_out", Operation::mlp_out, layer.down.weight.size()),
      matmul("logits", Operation::logits, 1, checkpoint.lm_head.size(), sequences.size())};
  Cost whole{"step", std::nullopt, 1, 0, 0};
  for (const Cost& cost : costs) {
    whole.bytes += cost.bytes;
    whole.flops += cost.flops;
  }
  costs.push_back(whole);
  return costs;
}

}  // namespace cria::bench
