#pragma once

#include "kernels/cpu/thread_pool.h"
#include "tools/bench/clock.h"
#include "tools/bench/sampler_rig.h"

namespace cria::bench {

class CpuSamplerRig final : public SamplerRig {
 public:
  CpuSamplerRig(const SamplerInput& input, int threads);

  [[nodiscard]] std::string device_name() const override;
  void set_rows(const std::vector<SampleRow>& rows) override { input_.rows = rows; }
  SamplerOutput run(SamplerMethod method) override;
  double time(SamplerMethod method, int iterations) override;

  /// [rows][vocab_size]
  [[nodiscard]] std::vector<float>& logits() { return input_.logits; }
  /// [rows][vocab_size], after a run; only for the rows that are adjusted.
  [[nodiscard]] const std::vector<float>& adjusted() const { return adjusted_; }

 private:
  void sample(SamplerMethod method);
  void sample_by_full_sort();

  cpu::ThreadPool pool_;
  SamplerInput input_;
  std::vector<float> adjusted_;
  std::vector<LogSoftmax> log_softmaxes_;
  SamplerOutput output_;
};

template <class Call>
double seconds_each(int iterations, const Call& call) {
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < iterations; ++i) call();
  return seconds_since(start) / iterations;
}

}  // namespace cria::bench
