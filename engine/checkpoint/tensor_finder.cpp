#include "engine/checkpoint/tensor_finder.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/checkpoint/source.h"

namespace cria {
namespace {

constexpr const char* kHeadWeight = "lm_head.weight";

/// What modules save that is not a weight: RoPE's frequencies and tables of cosines and sines,
/// GPT-2's causal mask, and Transformer Engine's state for training.
bool is_buffer(std::string_view name) {
  constexpr std::string_view kEndings[] = {"inv_freq",   "cos_cached",        "sin_cached",
                                           ".attn.bias", ".attn.masked_bias", "._extra_state"};
  return std::ranges::any_of(kEndings, [&](auto ending) { return name.ends_with(ending); });
}

}  // namespace

const std::vector<std::string>& TensorFinder::names() {
  if (names_) return *names_;
  const std::vector<std::string>& all = names_.emplace(source_.tensor_names());
  // A model saved without its head, as the original GPT-2 was, has no prefix to its names.
  lacks_prefix_ = !all.empty() && std::ranges::none_of(all, [&](std::string_view name) {
    return name.starts_with(prefixes_.model);
  });
  return all;
}

std::string TensorFinder::stored_name(std::string_view name) {
  names();
  if (lacks_prefix_ && name.starts_with(prefixes_.model)) {
    name.remove_prefix(prefixes_.model.size());
  }
  return std::string(name);
}

bool TensorFinder::is_stored(const std::string& name) {
  return std::ranges::binary_search(names(), stored_name(name));
}

Tensor TensorFinder::matrix(const std::string& name, int rows, int columns) {
  return source_.tensor(*used_.insert(stored_name(name)).first, rows, columns);
}

Linear TensorFinder::linear(const std::string& module, int outputs, int inputs, bool biased) {
  return {matrix(module + ".weight", outputs, inputs),
          biased ? vector(module + ".bias", outputs) : Tensor()};
}

Norm TensorFinder::rms_norm(const std::string& module, int size, float epsilon) {
  return {.gain = vector(module + ".weight", size), .epsilon = epsilon};
}

Norm TensorFinder::layer_norm(const std::string& module, int size, float epsilon) {
  return {vector(module + ".weight", size), vector(module + ".bias", size), epsilon};
}

Tensor TensorFinder::token_table(const std::string& name, int vocab_size, int hidden_size,
                                 bool tied) {
  const bool only_head_is_stored = tied && !is_stored(name) && is_stored(kHeadWeight);
  return matrix(only_head_is_stored ? kHeadWeight : name, vocab_size, hidden_size);
}

Tensor TensorFinder::head_weight(const Tensor& token_table, bool tied) {
  if (!wants_head_) return {};
  if (tied && (!is_stored(kHeadWeight) || used_.contains(kHeadWeight))) return {};
  Tensor weight = matrix(kHeadWeight, token_table.rows, token_table.columns);
  // If both are stored and differ, transformers unties them.
  if (tied && !weight.quantised && !token_table.quantised && same_contents(weight, token_table))
    return {};
  return weight;
}

void TensorFinder::refuse_unused() {
  const std::string layers = stored_name(prefixes_.layers);
  for (const std::string& name : names()) {
    if (name.starts_with(layers) && !used_.contains(name) && !is_buffer(name) &&
        !source_.is_filler(name)) {
      throw Error(ErrorCode::unsupported,
                  fmt::format("{}: the weights hold {}, for which its settings have no place",
                              source_.name(), quote(name)));
    }
  }
}

}  // namespace cria
