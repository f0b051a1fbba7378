#include "tools/bench/cpu_sampler_rig.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>
#include <span>

#include "engine/base/host_limits.h"
#include "kernels/cpu/sampler/sampler.h"
#include "kernels/cpu/softmax.h"
#include "kernels/race.h"

namespace cria::bench {

CpuSamplerRig::CpuSamplerRig(const SamplerInput& input, int threads)
    : pool_(thread_count(threads)),
      input_(input),
      adjusted_(input.logits.size()),
      log_softmaxes_(input.rows.size()) {
  const size_t rows = input.rows.size();
  output_ = {std::vector<Sampled>(rows), std::vector<Sampled>(rows * kMaxTopLogprobs),
             std::vector<Cuts>(rows), std::vector<int32_t>(rows),
             std::vector<BeamCandidate>(rows * kMaxCandidatesPerBeam)};
}

std::string CpuSamplerRig::device_name() const {
  return fmt::format("CPU, {} threads", pool_.size());
}

SamplerOutput CpuSamplerRig::run(SamplerMethod method) {
  sample(method);
  return output_;
}

double CpuSamplerRig::time(SamplerMethod method, int iterations) {
  sample(method);
  return seconds_each(iterations, [&] { sample(method); });
}

void CpuSamplerRig::sample(SamplerMethod method) {
  if (method == SamplerMethod::full_sort) return sample_by_full_sort();
  cpu::sample(pool_,
              {.vocabulary = {input_.vocab_size, input_.token_limit, input_.missing_tokens.data(),
                              static_cast<int>(input_.missing_tokens.size()),
                              input_.eos_tokens.data(), static_cast<int>(input_.eos_tokens.size())},
               .rows = input_.rows.data(),
               .row_count = static_cast<int>(input_.rows.size()),
               .logits = input_.logits.data(),
               .stride = static_cast<size_t>(input_.vocab_size),
               .biases = input_.biases.data(),
               .pages = input_.pages.data(),
               .history = input_.history.data(),
               .masks = input_.masks.data(),
               .adjusted = adjusted_.data(),
               .cuts = output_.cuts.data(),
               .log_softmaxes = log_softmaxes_.data(),
               .sampled = output_.sampled.data(),
               .top_logprobs = output_.top_logprobs.data(),
               .slot_tokens = output_.slot_tokens.data(),
               .candidates = output_.candidates.data()});
}

/// Temperature and top-p only, as the textbook has them: softmax, sort, cut, draw.
void CpuSamplerRig::sample_by_full_sort() {
  const size_t size = input_.vocab_size;
  const auto rows = static_cast<int>(input_.rows.size());
  pool_.run(rows, size * sizeof(RankKey), [&](int index, std::byte* scratch) {
    const SampleRow& row = input_.rows[index];
    const std::span<const float> logits(&input_.logits[index * size], size);
    float* masses = &adjusted_[index * size];
    const double budget =
        row.top_p * cpu::exponentiate(logits, cpu::largest(logits), row.filter_scale, masses);
    const std::span keys(reinterpret_cast<RankKey*>(scratch), size);
    for (int token = 0; token < input_.vocab_size; ++token)
      keys[token] = rank_key(logits[token], token);
    std::ranges::sort(keys, std::greater<>());

    size_t kept = 0;
    double kept_mass = 0;
    while (kept < size && kept_mass <= budget) kept_mass += masses[token_of(keys[kept++])];
    double point = kept_mass * 0x1p-64 * static_cast<double>(race_bits(row, 0).even);
    size_t rank = 0;
    while (rank + 1 < kept && (point -= masses[token_of(keys[rank])]) >= 0) ++rank;
    output_.sampled[index] = {token_of(keys[rank])};
    output_.cuts[index] = {0, keys[kept - 1]};
  });
}

std::unique_ptr<SamplerRig> make_cpu_sampler_rig(const SamplerInput& input, int threads) {
  return std::make_unique<CpuSamplerRig>(input, threads);
}

std::vector<float> make_logits(LogitShape shape, int rows, int vocab_size, uint32_t seed) {
  std::mt19937 random(seed);
  std::normal_distribution<float> normal(0, shape == LogitShape::peaked ? 2.5F : 1);
  std::vector<float> logits(static_cast<size_t>(rows) * vocab_size);
  for (float& logit : logits) logit = normal(random);
  // Leaders that fall off as a power of their rank, scattered over the vocabulary.
  constexpr int kLeaders = 200;
  for (size_t row = 0; shape == LogitShape::peaked && row < static_cast<size_t>(rows); ++row) {
    for (int rank = 1; rank <= kLeaders; ++rank) {
      logits[row * vocab_size + random() % vocab_size] =
          19 - 1.2F * std::log(static_cast<float>(rank)) + normal(random) / 10;
    }
  }
  return logits;
}

}  // namespace cria::bench
