#pragma once

#include <memory>

#include "engine/backend/backend.h"
#include "tools/bench/settings.h"

namespace cria::bench {

/// A back end with no scheduler, whose cache has room for --prompt-tokens for each of the largest
/// batch.
class StepRig {
 public:
  explicit StepRig(const Settings& settings);

  [[nodiscard]] const Checkpoint& checkpoint() const { return checkpoint_; }
  [[nodiscard]] const BackendInfo& info() const { return backend_->info(); }

  void fill_cache();

  /// The last token of each of `batch` prompts.
  [[nodiscard]] Step decode_step(int batch) const;
  /// The first prompt, or as much of its end as one step takes.
  [[nodiscard]] Step prefill_step() const;

  /// For one step, with the next already queued as in the engine: the median of --repeats.
  double seconds(const Step& step, const Trial& trial);

  void run_once(const Step& step, const Trial& trial);

 private:
  void add_span(Step& step, int sequence, int position, int count) const;
  double run(const Step& step, int times);

  int batch_;
  int context_;
  int repeats_;
  Checkpoint checkpoint_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace cria::bench
