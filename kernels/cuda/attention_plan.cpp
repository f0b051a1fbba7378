#include <algorithm>

#include "kernels/cuda/attention.h"

namespace cria::cuda {

void AttentionPlan::build(std::span<const SequenceSpan> sequences, std::span<const int32_t> pages,
                          int group, int max_chunks) {
  chunks.clear();
  tiles.clear();
  for (const SequenceSpan& sequence : sequences) {
    const int length = sequence.position + sequence.token_count;
    const auto first_chunk = static_cast<int>(chunks.size());
    const int chunk_count = ceil_div(length, kChunkKeys);
    if (sequence.token_count > 1 || first_chunk + chunk_count > max_chunks) {
      // Later rows see more keys, so they start first.
      for (int tile = ceil_div(sequence.token_count * group, kPrefillRows); tile-- > 0;) {
        tiles.push_back({sequence, tile * kPrefillRows});
      }
      continue;
    }
    for (int index = 0; index < chunk_count; ++index) {
      DecodeChunk chunk{sequence.first_token, std::min(kChunkKeys, length - index * kChunkKeys),
                        first_chunk, chunk_count};
      std::copy_n(&pages[sequence.first_page + index * kChunkPages],
                  ceil_div(chunk.keys, kPageTokens), chunk.pages);
      chunks.push_back(chunk);
    }
  }
}

}  // namespace cria::cuda
