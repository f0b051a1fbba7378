#pragma once

// Lets a benchmark time the shipped operations one at a time, through the shipped forward pass.

#include <optional>
#include <string>

namespace cria {

enum class Operation { qkv, attention, output, mlp_in, mlp_out, logits };

struct Trial {
  std::optional<Operation> only;  ///< With the embedding, and no sampling. Unset runs everything.
  std::string tuning;             ///< For `cuda::Tuning::set`.
};

/// Passes on the calls of `Model::forward` that a trial asks for.
template <class Operations>
class TrialOperations {
 public:
  TrialOperations(Operations& operations, const Trial& trial)
      : operations_(operations), only_(trial.only) {}

  void embed(const auto&... weights) { operations_.embed(weights...); }
  void project_qkv(const auto&... weights) {
    if (runs(Operation::qkv)) operations_.project_qkv(weights...);
  }
  void attend(int layer) {
    if (runs(Operation::attention)) operations_.attend(layer);
  }
  void add_projection(const auto& weights) {
    if (runs(last_ == Operation::attention ? Operation::output : Operation::mlp_out)) {
      operations_.add_projection(weights);
    }
  }
  void project_activated(const auto&... weights) {
    if (runs(Operation::mlp_in)) operations_.project_activated(weights...);
  }
  void project_logits(const auto&... weights) {
    if (runs(Operation::logits)) operations_.project_logits(weights...);
  }

 private:
  bool runs(Operation operation) {
    last_ = operation;
    return only_.value_or(operation) == operation;
  }

  Operations& operations_;
  std::optional<Operation> only_;
  Operation last_ = Operation::qkv;
};

}  // namespace cria
