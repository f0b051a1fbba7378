#include "engine/backend/cuda/step_packer.h"

#include <algorithm>
#include <bit>
#include <span>
#include <vector>

namespace cria::cuda {
namespace {

constexpr size_t kAlignment = 16;

/// Each bucket takes graphs of its own, so there are few. Up to 64 tokens, padding is nearly free.
/// Beyond, time goes with the tokens, and there are up to eight buckets for each doubling.
int bucket_for(int tokens) {
  const auto ceiling = static_cast<int>(std::bit_ceil(static_cast<unsigned>(tokens)));
  return tokens <= 64 ? ceiling : round_up(tokens, std::max(32, ceiling / 16));
}

/// Lays arrays one after another in the host's copy of the buffer.
class BufferWriter {
 public:
  BufferWriter(std::byte* host, const std::byte* device) : host_(host), device_(device) {}

  [[nodiscard]] size_t size() const { return size_; }

  /// `values`, padded with defaults to at least `count`.
  template <class T>
  std::span<T> add(const std::vector<T>& values, size_t count = 0) {
    const std::span<T> array(reinterpret_cast<T*>(host_ + size_), std::max(count, values.size()));
    std::fill(std::ranges::copy(values, array.begin()).out, array.end(), T{});
    size_ += (array.size_bytes() + kAlignment - 1) / kAlignment * kAlignment;
    return array;
  }

  template <class T>
  [[nodiscard]] int32_t index_of(std::span<T> array) const {
    return static_cast<int32_t>(array.data() - reinterpret_cast<T*>(host_));
  }

  template <class T>
  [[nodiscard]] const T* on_device(std::span<T> array) const {
    return reinterpret_cast<const T*>(device_ +
                                      (reinterpret_cast<std::byte*>(array.data()) - host_));
  }

 private:
  std::byte* host_;
  const std::byte* device_;
  size_t size_ = 0;
};

void locate_tokens(const Step& step, std::span<StepToken> tokens) {
  for (const SequenceSpan& sequence : step.sequences) {
    for (int i = 0; i < sequence.token_count; ++i) {
      const int position = sequence.position + i;
      tokens[sequence.first_token + i] = {step.tokens[sequence.first_token + i], position,
                                          cache_index(&step.pages[sequence.first_page], position)};
    }
  }
}

}  // namespace

StepPacker::StepPacker(const Capacity& capacity, const HeadShape& shape)
    : capacity_(capacity), group_(shape.group()) {
  // Queries that share pages can see more keys in all than the cache holds.
  constexpr int64_t kSharing = 4;
  max_chunks_ = static_cast<int>(
      std::min(int64_t{capacity.logit_rows} * ceil_div(capacity.context, kChunkKeys),
               kSharing * ceil_div(capacity.pages, kChunkPages) + capacity.logit_rows));
}

size_t StepPacker::max_bytes() const {
  constexpr size_t kArrays = 11;
  const size_t per_sequence =
      sizeof(PrefillTile) + sizeof(PageCopy) + 2 * sizeof(PagePiece) + sizeof(PooledText) +
      sizeof(int32_t) * ceil_div(capacity_.context, kPageTokens) + sizeof(TokenBias) * kMaxBiases;
  return kArrays * kAlignment + sizeof(StepToken) * capacity_.step_tokens +
         (sizeof(SampleRow) + sizeof(int32_t)) * capacity_.logit_rows +
         sizeof(DecodeChunk) * max_chunks_ +
         sizeof(PagePiece) * (capacity_.step_tokens / kPageTokens) +
         sizeof(PrefillTile) * ceil_div(capacity_.step_tokens * group_, kPrefillRows) +
         per_sequence * capacity_.sequences;
}

std::vector<DeviceStep> StepPacker::replayable_sizes(std::byte* host, const std::byte* device) {
  std::vector<DeviceStep> steps;
  for (int tokens = 1; tokens <= capacity_.logit_rows; tokens = steps.back().token_count + 1) {
    Step step;
    step.tokens.resize(tokens);
    step.rows.resize(tokens);
    steps.push_back(pack(step, host, device));
  }
  return steps;
}

DeviceStep StepPacker::pack(const Step& step, std::byte* host, const std::byte* device) {
  attention_.build(step.sequences, step.pages, group_, max_chunks_, kMaxDraftTokens + 1);
  DeviceStep out{.replayable = attention_.tiles.empty() && step.tokens.size() == step.rows.size() &&
                               step.texts.empty(),
                 .plan = SamplePlan(step.rows),
                 .token_count = static_cast<int>(step.tokens.size()),
                 .row_count = static_cast<int>(step.rows.size()),
                 .most_chunks = static_cast<int>(attention_.chunks.size()),
                 .tile_count = static_cast<int>(attention_.tiles.size()),
                 .copy_count = static_cast<int>(step.copies.size()),
                 .piece_count = static_cast<int>(step.pieces.size()),
                 .text_count = static_cast<int>(step.texts.size()),
                 .pages = reinterpret_cast<const int32_t*>(device),
                 .biases = reinterpret_cast<const TokenBias*>(device)};
  if (out.replayable) {
    const int most =
        out.token_count <= capacity_.sequences ? capacity_.sequences : capacity_.logit_rows;
    out.token_count = out.row_count = std::min(bucket_for(out.token_count), most);
    out.most_chunks = static_cast<int>(std::min<int64_t>(
        max_chunks_, int64_t{out.token_count} * ceil_div(capacity_.context, kChunkKeys)));
  }

  // Up to the start of the chunks, the layout depends only on the two counts.
  BufferWriter buffer(host, device);
  const std::span chunk_count = buffer.add<int32_t>({}, 1);
  const std::span tokens = buffer.add<StepToken>({}, out.token_count);
  const std::span rows = buffer.add(step.rows, out.row_count);
  out.chunk_count = buffer.on_device(chunk_count);
  out.tokens = buffer.on_device(tokens);
  out.rows = buffer.on_device(rows);
  out.logit_tokens = buffer.on_device(buffer.add(step.logit_tokens, out.row_count));
  out.chunks = buffer.on_device(buffer.add(attention_.chunks));
  out.copies = buffer.on_device(buffer.add(step.copies));
  chunk_count.front() = static_cast<int32_t>(attention_.chunks.size());
  locate_tokens(step, tokens);

  const std::span tiles = buffer.add(attention_.tiles);
  out.tiles = buffer.on_device(tiles);
  out.pieces = buffer.on_device(buffer.add(step.pieces));
  const std::span texts = buffer.add(step.texts);
  out.texts = buffer.on_device(texts);
  const int32_t first_bias = buffer.index_of(buffer.add(step.biases));
  // Decode chunks carry their own pages, so a plain decode step sends no page tables.
  const bool needs_pages =
      !tiles.empty() || !texts.empty() || std::ranges::any_of(rows, &SampleRow::reads_history);
  const int32_t first_page = needs_pages ? buffer.index_of(buffer.add(step.pages)) : 0;
  for (PrefillTile& tile : tiles) tile.sequence.first_page += first_page;
  for (PooledText& text : texts) text.first_page += first_page;
  for (SampleRow& row : rows) {
    row.first_bias += first_bias;
    row.first_page += first_page;
  }
  out.bytes = buffer.size();
  return out;
}

}  // namespace cria::cuda
