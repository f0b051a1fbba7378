#pragma once

// Runs a back end's sampler on given logits, with no model, for the benchmark and the tests.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "kernels/sampling.h"

namespace cria::bench {

struct SamplerInput {
  int vocab_size = 0;
  int token_limit = 0;
  std::vector<int32_t> missing_tokens;
  std::vector<int32_t> eos_tokens;
  std::vector<float> logits;  ///< [rows][vocab_size]
  std::vector<SampleRow> rows;
  std::vector<TokenBias> biases;
  std::vector<int32_t> pages;
  std::vector<int32_t> history;
  std::vector<uint32_t> masks;
};

struct SamplerOutput {
  std::vector<Sampled> sampled;
  std::vector<Sampled> top_logprobs;
  std::vector<Cuts> cuts;
  std::vector<int32_t> slot_tokens;
  std::vector<BeamCandidate> candidates;  ///< [rows][kMaxCandidatesPerBeam]
};

enum class SamplerMethod {
  select,     ///< The engine's.
  full_sort,  ///< Sorts the whole vocabulary; on the CPU, only to time it.
  on_host,    ///< Copies a GPU's logits to the host, for the CPU sampler.
};

class SamplerRig {
 public:
  virtual ~SamplerRig() = default;

  [[nodiscard]] virtual std::string device_name() const = 0;

  /// Replaces the rows' options; their number stays the same.
  virtual void set_rows(const std::vector<SampleRow>& rows) = 0;

  virtual SamplerOutput run(SamplerMethod method) = 0;

  /// Seconds for one run, over this many in a row.
  virtual double time(SamplerMethod method, int iterations) = 0;
};

std::unique_ptr<SamplerRig> make_cpu_sampler_rig(const SamplerInput& input, int threads = 0);

/// False in a build, or on a machine, without CUDA.
bool has_cuda_device(int ordinal);

/// The device must exist.
std::unique_ptr<SamplerRig> make_cuda_sampler_rig(const SamplerInput& input, int ordinal = 0);

enum class LogitShape {
  peaked,  ///< Like a trained model's: a few leaders well above a long tail.
  flat,    ///< Like random weights': the nucleus is most of the vocabulary.
};

std::vector<float> make_logits(LogitShape shape, int rows, int vocab_size, uint32_t seed);

}  // namespace cria::bench
