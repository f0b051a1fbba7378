#include <algorithm>
#include <cstring>

#include "kernels/cuda/attention/attention.h"

namespace cria::cuda {

void AttentionPlan::build(std::span<const SequenceSpan> sequences, std::span<const int32_t> pages,
                          int group, int max_chunks, int most_queries) {
  chunks.clear();
  tiles.clear();
  for (const SequenceSpan& sequence : sequences) {
    const int queries = sequence.token_count;
    if (queries <= (sequence.position > 0 ? most_queries : 1) &&
        std::ssize(chunks) + queries * ceil_div(sequence.position + queries, kChunkKeys) <=
            max_chunks) {
      for (int i = 0; i < queries; ++i) {
        add_query(sequence.first_token + i, sequence.position + i + 1, &pages[sequence.first_page]);
      }
      continue;
    }
    // Later rows see more keys, so their tiles are launched first.
    for (int tile = ceil_div(queries * group, kPrefillRows); tile-- > 0;) {
      tiles.push_back({sequence, tile * kPrefillRows});
    }
  }
}

void AttentionPlan::add_query(int token, int length, const int32_t* table) {
  const auto first_chunk = static_cast<int>(chunks.size());
  const int chunk_count = ceil_div(length, kChunkKeys);
  chunks.resize(first_chunk + chunk_count);
  for (int index = 0; index < chunk_count; ++index, table += kChunkPages) {
    DecodeChunk& chunk = chunks[first_chunk + index];
    chunk.token = token;
    chunk.length = length;
    chunk.first_chunk = first_chunk;
    const int keys = length - index * kChunkKeys;
    // This runs for every chunk of every step, and a copy of constant size is two instructions.
    if (keys >= kChunkKeys) {
      std::memcpy(chunk.pages, table, sizeof chunk.pages);
    } else {
      std::copy_n(table, ceil_div(keys, kPageTokens), chunk.pages);
    }
  }
}

}  // namespace cria::cuda
