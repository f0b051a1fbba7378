#include <algorithm>
#include <cstring>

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
    chunks.resize(first_chunk + chunk_count);
    const int32_t* table = &pages[sequence.first_page];
    for (int index = 0; index < chunk_count; ++index, table += kChunkPages) {
      DecodeChunk& chunk = chunks[first_chunk + index];
      chunk.token = sequence.first_token;
      chunk.length = length;
      chunk.first_chunk = first_chunk;
      const int keys = length - index * kChunkKeys;
      // This runs for every chunk of every step, and a copy of constant size is two moves.
      if (keys >= kChunkKeys) {
        std::memcpy(chunk.pages, table, sizeof chunk.pages);
      } else {
        std::copy_n(table, ceil_div(keys, kPageTokens), chunk.pages);
      }
    }
  }
}

}  // namespace cria::cuda
