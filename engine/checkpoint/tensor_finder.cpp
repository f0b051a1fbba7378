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
  const auto any_start = [&](std::string_view prefix) {
    return std::ranges::any_of(all,
                               [&](std::string_view name) { return name.starts_with(prefix); });
  };
  // Beside a vision tower, the text model has had each of these places.
  for (const char* prefix : {"model.language_model.", "language_model.model.", "language_model."}) {
    if (!any_start(prefix)) continue;
    model_prefix_ = prefix;
    if (any_start("language_model.lm_head.")) head_prefix_ = "language_model.";
    return all;
  }
  // A model saved without its head, as the original GPT-2 was, has no prefix to its names.
  if (all.empty() || any_start(prefixes_.model)) model_prefix_ = prefixes_.model;
  return all;
}

std::string TensorFinder::stored_name(std::string_view name) {
  names();
  if (!name.starts_with(prefixes_.model)) return head_prefix_ + std::string(name);
  return model_prefix_ + std::string(name.substr(prefixes_.model.size()));
}

bool TensorFinder::has(const std::string& name) {
  return std::ranges::binary_search(names(), stored_name(name));
}

Tensor TensorFinder::matrix(const std::string& name, int rows, int columns) {
  return source_.tensor(*used_.insert(stored_name(name)).first, rows, columns);
}

Tensor TensorFinder::stack(const std::string& name, int count, int rows, int columns) {
  return source_.stack(*used_.insert(stored_name(name)).first, count, rows, columns);
}

void TensorFinder::pass_over(const std::string& prefix) {
  const std::string start = stored_name(prefix);
  for (auto name = std::ranges::lower_bound(names(), start);
       name != names().end() && name->starts_with(start); ++name) {
    used_.insert(*name);
  }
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
  const bool only_head_is_stored = tied_.value_or(tied) && !has(name) && has(kHeadWeight);
  return matrix(only_head_is_stored ? kHeadWeight : name, vocab_size, hidden_size);
}

Tensor TensorFinder::head_weight(const Tensor& token_table, bool tied) {
  if (!wants_head_) return {};
  tied = tied_.value_or(tied);
  if (tied && (!has(kHeadWeight) || used_.contains(stored_name(kHeadWeight)))) return {};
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
