#pragma once

#include <memory>
#include <string>
#include <vector>

#include "tools/check/checks.h"

namespace cria::check {

/// What a device's results are compared with: the CPU back end, with activations in fp32. If the
/// device is the CPU, that runs as compiled for the plainest instruction set, on one thread, which
/// shows a fault in the vector code, the threads or the compiler, but not a mistake in the code
/// that both share.
///
/// The instruction set is the whole process's, so the device must not run while this lives.
class Reference {
 public:
  explicit Reference(const Context& context);
  Reference(const Reference&) = delete;
  Reference& operator=(const Reference&) = delete;
  ~Reference();

  [[nodiscard]] int threads() const { return threads_; }
  [[nodiscard]] const std::string& name() const { return name_; }

 private:
  int threads_;
  std::string name_ = "the CPU's";
};

/// Whether the device may round its matmuls' inputs, as the reference does not.
inline bool rounds_inputs(const Context& context, const Model& model, Dtype dtype) {
  return !context.on_cpu() || model.quantised() || dtype == Dtype::bf16;
}

/// Root mean square, as a share of that of `expected`.
double relative_error(const std::vector<float>& values, const std::vector<float>& expected);

using LogitRows = std::vector<std::vector<float>>;

/// Runs the steps, and gives every row of their logits.
LogitRows logits_of(Backend& backend, const std::vector<Step>& steps);

struct BothLogits {
  LogitRows device;
  LogitRows reference;
  std::string reference_name;
};

BothLogits run_on_both(const Context& context, const Checkpoint& checkpoint,
                       BackendOptions settings, const std::vector<Step>& steps);

/// Throws unless the device's logits are within `limit` of the reference's, by `relative_error`.
Finding compare_logits(const Context& context, const Checkpoint& checkpoint,
                       const BackendOptions& settings, const std::vector<Step>& steps,
                       double limit);

/// Appends tokens `first` to `end` of a sequence, with a row of bare logits for each of the last
/// `rows`.
void add_piece(Step& step, const std::vector<int32_t>& tokens, const std::vector<int32_t>& pages,
               int first, int end, int rows);

}  // namespace cria::check
