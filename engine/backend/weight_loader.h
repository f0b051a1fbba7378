#pragma once

#include <cstddef>
#include <initializer_list>
#include <optional>
#include <vector>

#include "engine/backend/backend.h"
#include "engine/model/model.h"

namespace cria {

/// For each expert, the tensors whose rows make its matrix, one after another, each in its own
/// format. Any other matrix counts as one expert.
using TensorStack = std::vector<std::vector<const Tensor*>>;

/// Brings the tensors that blocks ask for to a back end, and reports the progress.
///
/// `Weights` holds the back end's copies, in whatever layout its matmul reads:
///   Matrix load_matrix(stack)        see `TensorStack`
///   Vector load_vector({parts...})   a handle; one that is value-initialised is absent
template <class Weights>
class WeightLoader {
 public:
  using Matrix = typename Weights::Matrix;
  using Vector = typename Weights::Vector;

  struct Linear {
    Matrix weight;
    Vector bias{};
  };

  struct Norm {
    Vector gain{};
    Vector shift{};  ///< LayerNorm's.
    float epsilon = 0;
  };

  WeightLoader(const Model& model, Weights& weights, const LoadProgress& progress)
      : model_(model), weights_(weights), progress_(progress) {}

  /// Parts that are empty are left out, here and below.
  Matrix matrix(const auto&... parts) { return load({std::vector{&parts...}}); }

  Vector vector(const auto&... parts) {
    return (parts.empty() && ...) ? Vector{} : weights_.load_vector({&parts...});
  }

  /// Parts that read the same input become one matrix, and so one matmul.
  Linear linear(const auto&... parts) { return {matrix(parts.weight...), vector(parts.bias...)}; }

  /// For `Weights` whose layout depends on which rows the result's next step combines: those that
  /// lie `distance` apart. Its `load_matrix` takes that too.
  Linear paired_linear(int distance, const auto&... parts) {
    return {load({std::vector{&parts.weight...}}, distance), vector(parts.bias...)};
  }

  /// These parts of every expert, with a `distance` if they are paired.
  Matrix experts(const Experts& block, std::initializer_list<Tensor Experts::Expert::*> parts,
                 auto... distance) {
    TensorStack stack;
    for (const Experts::Expert& expert : block.experts) {
      stack.emplace_back();
      for (const auto part : parts) stack.back().push_back(&(expert.*part));
    }
    return load(std::move(stack), distance...);
  }

  Norm norm(const cria::Norm& norm) {
    return {vector(norm.gain), vector(norm.shift), norm.epsilon};
  }

  /// Loaded once, since a tied head reads it too.
  Matrix token_table() {
    if (!token_table_) token_table_ = matrix(model_.embedding.tokens);
    return *token_table_;
  }

 private:
  Matrix load(TensorStack stack, auto... distance) {
    progress_(loaded_);
    for (std::vector<const Tensor*>& parts : stack) {
      std::erase_if(parts, [](const Tensor* part) { return part->empty(); });
      for (const Tensor* part : parts) loaded_ += part->loaded_bytes();
    }
    return weights_.load_matrix(stack, distance...);
  }

  const Model& model_;
  Weights& weights_;
  const LoadProgress& progress_;
  size_t loaded_ = 0;
  std::optional<Matrix> token_table_;
};

}  // namespace cria
