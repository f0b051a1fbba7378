#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cria/options.h"
#include "engine/backend/backend.h"
#include "tokenizer/tokenizer.h"

namespace cria::bench {

/// The options with room for `batch` sequences of `context` tokens at once. Throws if a size that
/// is set leaves too little.
EngineOptions with_room(EngineOptions options, int batch, int context, int shared_pages = 0);

/// Throws if a row of the step has failed.
void require_tokens(const StepResult& result);

struct Decoding {
  int batch = 1;
  int prompt_tokens = 1;
  int tokens = 1;  ///< That a sequence generates before it starts again from its prompt.
};

/// A back end with no scheduler, for `batch` sequences of `context` tokens. Each one's prompt is
/// the same prose, started a token further on. They may share the whole pages of their first
/// tokens.
class StepRig {
 public:
  /// How every row of this step samples.
  using RowSource = std::function<SampleRow(int step)>;
  /// Takes a step's result and the time since the one before, and returns whether to go on. If it
  /// throws, the rig is of no further use.
  using StepListener = std::function<bool(int step, const StepResult& result, double seconds)>;

  StepRig(Checkpoint checkpoint, const tokenizer::Tokenizer& tokenizer,
          const EngineOptions& options, int batch, int context, int shared_tokens = 0);

  [[nodiscard]] const Checkpoint& checkpoint() const { return checkpoint_; }
  [[nodiscard]] Dtype dtype() const { return options_.dtype; }
  [[nodiscard]] const BackendOptions& options() const { return options_; }
  [[nodiscard]] int shared_tokens() const { return shared_pages_ * kPageTokens; }
  [[nodiscard]] const BackendInfo& info() const { return backend_->info(); }
  [[nodiscard]] DeviceCounts counts() const { return backend_->counts(); }
  /// As in `open_backend`.
  [[nodiscard]] const std::string& why_not_cuda() const { return why_not_cuda_; }

  void set_trial(const Trial& trial) { backend_->set_trial(trial); }

  /// Caches the start of every sequence.
  void read_prompts(int length);
  /// The same in a tenth of the time. Only the QKV matmuls run, so the keys and values have the
  /// right magnitude and no meaning.
  void fill_cache(int length);

  /// Generates after the cached prompts as the engine does: tokens feed the next step on the
  /// device, and that step is queued before the last is read. A sequence's seed is its index.
  void decode(const Decoding& decoding, const RowSource& row_for, const StepListener& on_step);

  /// For the first sequence alone, from sending this much of its prompt to having a token.
  double first_token_seconds(int length, const SampleRow& row);

  /// The last `tokens` of the context, for each of `batch` sequences. If they are few, each has a
  /// row, as in a draft.
  [[nodiscard]] Step decode_step(int batch, int tokens = 1) const;
  /// The first sequence, or as much of its end as one step takes.
  [[nodiscard]] Step prefill_step() const;

  /// For one step, with the next already queued as in the engine: the median of `repeats`.
  double seconds(const Step& step, const Trial& trial, int repeats);

  void run_once(const Step& step, const Trial& trial);

 private:
  void add_span(Step& step, int sequence, int position, int count, SampleRow row) const;
  void read_prompt(int sequence, int length, const SampleRow& row);
  [[nodiscard]] Step finish(const Step& step) const;
  double run(const Step& step, int times);

  Checkpoint checkpoint_;
  BackendOptions options_;
  int context_;
  int shared_pages_;
  std::vector<int32_t> text_;
  std::vector<std::vector<int32_t>> page_tables_;  ///< [sequences]
  std::string why_not_cuda_;
  std::unique_ptr<Backend> backend_;
};

}  // namespace cria::bench
