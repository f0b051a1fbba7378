#include "engine/checkpoint/families/expert_reader.h"

#include <fmt/format.h>

#include <algorithm>

namespace cria {
namespace {

using Expert = Experts::Expert;

std::vector<Expert> find_stacked(TensorFinder& tensors, const std::string& module,
                                 const ExpertSizes& sizes, int hidden_size) {
  const int width = sizes.width;
  // Only a GGUF file keeps the gates apart.
  const bool is_fused = !tensors.has(module + ".gate_proj");
  const int stride = is_fused ? 2 * width : width;
  const auto stack = [&](const char* name, int rows, int columns) {
    // A quantised stack in a folder is one matrix with all the rows.
    const std::string whole = module + name + ".weight";
    return tensors.has(whole) ? tensors.matrix(whole, sizes.count * rows, columns)
                              : tensors.stack(module + name, sizes.count, rows, columns);
  };
  const Tensor gates = stack(is_fused ? ".gate_up_proj" : ".gate_proj", stride, hidden_size);
  const Tensor ups = is_fused ? gates : stack(".up_proj", stride, hidden_size);
  const Tensor downs = stack(".down_proj", hidden_size, width);
  std::vector<Expert> experts(sizes.count);
  for (int index = 0; index < sizes.count; ++index) {
    experts[index] = {some_rows(gates, index * stride, width),
                      some_rows(ups, (index + 1) * stride - width, width),
                      some_rows(downs, index * hidden_size, hidden_size)};
  }
  return experts;
}

std::vector<Expert> find_one_by_one(TensorFinder& tensors, const std::string& module,
                                    const ExpertSizes& sizes, int hidden_size) {
  const bool is_numbered = tensors.has(module + ".0.w1.weight");  // as Mistral names them
  std::vector<Expert> experts(sizes.count);
  for (int index = 0; index < sizes.count; ++index) {
    const auto matrix = [&](const char* name, const char* numbered, int rows, int columns) {
      return tensors.matrix(
          fmt::format("{}.{}.{}.weight", module, index, is_numbered ? numbered : name), rows,
          columns);
    };
    experts[index] = {matrix("gate_proj", "w1", sizes.width, hidden_size),
                      matrix("up_proj", "w3", sizes.width, hidden_size),
                      matrix("down_proj", "w2", hidden_size, sizes.width)};
  }
  return experts;
}

bool have_one_format(const Tensor& a, const Tensor& b) {
  if (!a.quantised || !b.quantised) return !a.quantised && !b.quantised;
  return a.quantised->format == b.quantised->format;
}

}  // namespace

ExpertSizes read_expert_sizes(const JsonView& config, const char* chosen_key, const char* width_key,
                              const ExpertSizes& usual) {
  const char* count_key = config.find("num_experts") ? "num_experts" : "num_local_experts";
  const int count = read_size(config, count_key, kMaxExperts, unless_zero(usual.count));
  return {
      count,
      read_size(config, chosen_key, std::min(count, kMaxChosenExperts), unless_zero(usual.chosen)),
      read_width(config, width_key, unless_zero(usual.width))};
}

std::vector<Expert> find_experts(const JsonView& config, TensorFinder& tensors,
                                 const std::string& module, const ExpertSizes& sizes,
                                 int hidden_size) {
  if (tensors.has(module + ".down_proj") || tensors.has(module + ".down_proj.weight")) {
    return find_stacked(tensors, module, sizes, hidden_size);
  }
  std::vector<Expert> experts = find_one_by_one(tensors, module, sizes, hidden_size);
  for (const auto part : {&Expert::gate, &Expert::up, &Expert::down}) {
    for (const Expert& expert : experts) {
      if (have_one_format(expert.*part, experts.front().*part)) continue;
      config.fail_unsupported(
          fmt::format("{}.{} is not quantised as {}.0 is, and a layer's experts must be alike",
                      module, &expert - experts.data(), module));
    }
  }
  return experts;
}

void add_gguf_experts(GgufLayout& layout) {
  layout.numbers.insert(layout.numbers.end(), {{"expert_count", "num_experts"},
                                               {"expert_used_count", "num_experts_per_tok"}});
  layout.layer_tensors.insert(layout.layer_tensors.end(),
                              {{"ffn_gate_inp.weight", "mlp.gate.weight"},
                               {"ffn_gate_exps.weight", "mlp.experts.gate_proj"},
                               {"ffn_up_exps.weight", "mlp.experts.up_proj"},
                               {"ffn_gate_up_exps.weight", "mlp.experts.gate_up_proj"},
                               {"ffn_down_exps.weight", "mlp.experts.down_proj"}});
}

}  // namespace cria
