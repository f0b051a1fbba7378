#pragma once

#include <cstdint>
#include <vector>

#include "engine/backend/cuda/resources.h"
#include "kernels/cuda/sampler/sampler.h"

namespace cria::cuda {

/// The logits, and all that the sampler writes.
struct SamplerBuffers {
  SamplerBuffers(DeviceMemory& memory, size_t rows, int vocab_size, int token_limit,
                 const std::vector<int32_t>& missing, const std::vector<int32_t>& eos) {
    batch.vocabulary = {vocab_size,
                        token_limit,
                        memory.upload(missing),
                        static_cast<int>(missing.size()),
                        memory.upload(eos),
                        static_cast<int>(eos.size())};
    batch.stride = round_up(vocab_size, 32);
    batch.logits = logits = memory.allocate_zeroed<float>(rows * batch.stride);
    batch.adjusted = memory.allocate<float>(rows * batch.stride);
    batch.cuts = memory.allocate<Cuts>(rows);
    batch.masks = masks = memory.allocate<uint32_t>(rows * mask_words(vocab_size));
    batch.log_softmaxes = memory.allocate<LogSoftmax>(rows);
    batch.candidates = memory.allocate_zeroed<BeamCandidate>(rows * kMaxCandidatesPerBeam);
    batch.sampled = memory.allocate<Sampled>(rows);
    batch.top_logprobs = memory.allocate_zeroed<Sampled>(rows * kMaxTopLogprobs);
    batch.slot_tokens = memory.allocate_zeroed<int32_t>(rows);  // there are no more slots than rows
    workspace = {memory.allocate<SliceSummary>(rows * slices_in(vocab_size)),
                 memory.allocate<RowHistogram>(rows)};
  }

  float* logits;
  uint32_t* masks;
  SampleBatch batch;  ///< Lacks what comes with a step: rows, biases, pages and history.
  SampleWorkspace workspace;
};

}  // namespace cria::cuda
