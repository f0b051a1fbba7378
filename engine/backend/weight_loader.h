#pragma once

#include <cstddef>
#include <optional>

#include "engine/backend/backend.h"
#include "engine/model/model.h"

namespace cria {

/// Brings the tensors that blocks ask for to a back end, and reports the progress.
///
/// `Weights` holds the back end's copies, in whatever layout its matmul reads:
///   Matrix load_matrix({parts...})   the parts' rows one after another
///   Vector load_vector({parts...})   a handle; one that is value-initialised is absent
/// The parts are row-major or quantised, each in its own format, and last only as long as the call.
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

  Matrix matrix(const auto&... parts) {
    return load([&](const auto&... ready) { return weights_.load_matrix({&ready...}); }, parts...);
  }

  Vector vector(const auto&... parts) {
    return (parts.empty() && ...) ? Vector{} : weights_.load_vector({&parts...});
  }

  /// Parts that read the same input become one matrix, and so one matmul.
  Linear linear(const auto&... parts) { return {matrix(parts.weight...), vector(parts.bias...)}; }

  /// For `Weights` whose layout depends on which rows the result's next step combines: those that
  /// lie `distance` apart. Its `load_matrix` takes that too.
  Linear paired_linear(int distance, const auto&... parts) {
    const auto paired = [&](const auto&... ready) {
      return weights_.load_matrix({&ready...}, distance);
    };
    return {load(paired, parts.weight...), vector(parts.bias...)};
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
  /// Transposes here, so that only one matrix at a time has a second copy.
  Matrix load(const auto& load_ready, const auto&... parts) {
    progress_(loaded_);
    loaded_ += (parts.loaded_bytes() + ...);
    return load_ready(row_major(parts)...);
  }

  const Model& model_;
  Weights& weights_;
  const LoadProgress& progress_;
  size_t loaded_ = 0;
  std::optional<Matrix> token_table_;
};

}  // namespace cria
