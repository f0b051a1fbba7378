#include "engine/backend/cuda/workspace.h"

#include <algorithm>

#include "engine/backend/cuda/blas.h"
#include "engine/backend/cuda/step_packer.h"
#include "engine/model/rope.h"

namespace cria::cuda {

Workspace::Workspace(DeviceMemory& memory, const Checkpoint& checkpoint,
                     const BackendOptions& options, const Capacity& capacity)
    : sampler(memory, capacity.logit_rows, checkpoint.config.vocab_size, options.token_limit,
              options.missing_tokens, checkpoint.generation.eos_tokens) {
  const ModelConfig& config = checkpoint.config;
  const HeadShape& shape = config.attention;
  const StepPacker packer(capacity, shape);
  step = memory.allocate<std::byte>(packer.max_bytes());
  // A turn by no angle changes nothing, exactly.
  frequencies = config.learned_positions
                    ? memory.allocate_zeroed<float>(shape.head_dim / 2)
                    : memory.upload(rope_frequencies(config.rope, shape.head_dim));

  const size_t tokens = capacity.step_tokens;
  rotations = memory.allocate<float2>(tokens * shape.head_dim / 2);
  residual = memory.allocate<float>(tokens * config.hidden_size);
  normalised = memory.allocate<Bits16>(tokens * config.hidden_size);
  queries = memory.allocate<Bits16>(tokens * shape.q_width());
  // Attention does not write the rows that pad a batch, and the next matmul reads them.
  hidden =
      memory.allocate_zeroed<Bits16>(tokens * std::max(shape.q_width(), config.intermediate_size));
  if (!options.reproducible) {
    products = memory.allocate<float>(
        tokens * std::max({shape.qkv_width(), config.hidden_size, 2 * config.intermediate_size}));
    blas = memory.allocate<std::byte>(Blas::kWorkspaceBytes);
  } else if (config.head_norms) {
    products = memory.allocate<float>(tokens * shape.qkv_width());
  }

  matmul = {memory.allocate_zeroed<unsigned>(MatmulWorkspace::kCounters),
            memory.allocate<float4>(MatmulWorkspace::kPartials)};
  const size_t chunks = packer.max_chunks();
  decode.partial_sums = memory.allocate<float>(chunks * shape.q_width());
  decode.partial_scales = memory.allocate<float2>(chunks * shape.heads);
  decode.counters = memory.allocate_zeroed<unsigned>(chunks * shape.kv_heads);
}

}  // namespace cria::cuda
