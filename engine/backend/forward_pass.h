#pragma once

#include <functional>
#include <string_view>
#include <utility>
#include <vector>

namespace cria {

/// A loaded model: the operations of its blocks, in order. Each holds its own weights and settings,
/// and is given the step and the shared buffers as a `Context`.
template <class Context>
class ForwardPass {
 public:
  /// `name` is a literal, by which benchmarks pick the operation out.
  void add(std::string_view name, std::function<void(Context&)> run) {
    operations_.push_back({name, std::move(run)});
  }

  void run(Context& context) const {
    for (const Operation& operation : operations_) operation.run(context);
  }

  /// The first operation, which starts every step, and those of this name.
  [[nodiscard]] ForwardPass only(std::string_view name) const {
    ForwardPass chosen;
    for (const Operation& operation : operations_) {
      if (chosen.operations_.empty() || operation.name == name) {
        chosen.operations_.push_back(operation);
      }
    }
    return chosen;
  }

 private:
  struct Operation {
    std::string_view name;
    std::function<void(Context&)> run;
  };

  std::vector<Operation> operations_;
};

}  // namespace cria
