#include "engine/backend/cuda/step_packer.h"

#include <algorithm>
#include <bit>
#include <span>
#include <utility>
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

void write_tokens(const Step& step, std::span<StepToken> tokens) {
  for (const SequenceSpan& sequence : step.sequences) {
    for (int i = 0; i < sequence.token_count; ++i) {
      tokens[sequence.first_token + i] = {step.tokens[sequence.first_token + i],
                                          sequence.position + i};
    }
  }
}

DevicePlan write_plan(const AttentionPlan& plan, const PageTables& tables, BufferWriter& buffer) {
  return {.tables = tables,
          .queries = buffer.on_device(buffer.add(plan.queries)),
          .pieces = buffer.on_device(buffer.add(plan.pieces)),
          .team_starts = buffer.on_device(buffer.add(plan.team_starts)),
          .merges = buffer.on_device(buffer.add(plan.merges)),
          .teams = plan.teams(),
          .merge_count = static_cast<int>(plan.merges.size())};
}

}  // namespace

AttentionSetup::AttentionSetup(AttentionLayout::Kind of_kind, const AttentionGrid& full_grid,
                               const Capacity& capacity)
    : kind(std::move(of_kind)), grid(full_grid) {
  // A chunk costs about the same for any number of tokens: few are bound by memory, and many find
  // it in the L2 cache.
  limits = {.teams = grid.teams, .tile_tokens = grid.tile_tokens};
  limits.make_room_for(capacity.step_tokens, capacity.sequences, capacity.context);
}

StepPacker::StepPacker(Capacity capacity, std::vector<AttentionSetup> attention)
    : capacity_(std::move(capacity)), attention_(std::move(attention)) {}

size_t StepPacker::max_bytes() const {
  constexpr size_t kArrays = 11;
  constexpr size_t kPlanArrays = 4;
  const size_t tokens = capacity_.step_tokens;
  const size_t groups = capacity_.groups();
  // A table can reach a draft further than the step does.
  const size_t pages = capacity_.most_held(ceil_div(capacity_.context, kPageTokens)) + 2 * groups;
  const size_t per_sequence = (sizeof(PageCopy) + sizeof(int32_t)) * groups +
                              2 * sizeof(PagePiece) + sizeof(PooledText) + sizeof(int32_t) * pages +
                              sizeof(TokenBias) * kMaxBiases;
  size_t bytes = kArrays * kAlignment + (sizeof(StepToken) + sizeof(int32_t) * groups) * tokens +
                 (sizeof(SampleRow) + sizeof(int32_t)) * capacity_.logit_rows +
                 sizeof(PagePiece) * (tokens / kPageTokens) + per_sequence * capacity_.sequences;
  for (const AttentionSetup& setup : attention_) {
    // A token is in two tiles at most, and a piece either is its tile's only one or leaves
    // partials.
    bytes += sizeof(DevicePlan) + kPlanArrays * kAlignment +
             (2 * sizeof(AttentionQuery) + sizeof(AttentionMerge)) * tokens +
             sizeof(AttentionPiece) * (tokens + setup.limits.partials) +
             sizeof(int32_t) * (setup.limits.teams + 1);
  }
  return bytes;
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
  const auto is_short = [](const SequenceSpan& sequence) {
    return sequence.token_count <= (sequence.position > 0 ? kMaxDraftTokens + 1 : 1);
  };
  DeviceStep out{.replayable = step.tokens.size() == step.rows.size() && step.texts.empty() &&
                               std::ranges::all_of(step.sequences, is_short),
                 .plan = SamplePlan(step.rows),
                 .token_count = static_cast<int>(step.tokens.size()),
                 .row_count = static_cast<int>(step.rows.size()),
                 .copy_count = static_cast<int>(step.copies.size()),
                 .piece_count = static_cast<int>(step.pieces.size()),
                 .text_count = static_cast<int>(step.texts.size()),
                 .pages = reinterpret_cast<const int32_t*>(device),
                 .biases = reinterpret_cast<const TokenBias*>(device)};
  if (out.replayable) {
    const int most =
        out.token_count <= capacity_.sequences ? capacity_.sequences : capacity_.logit_rows;
    out.token_count = out.row_count = std::min(bucket_for(out.token_count), most);
    out.most_teams = out.token_count * ceil_div(capacity_.context, kChunkKeys);
  }

  // Up to the end of the plans, the layout depends only on the two counts.
  const int groups = capacity_.groups();
  BufferWriter buffer(host, device);
  const std::span tokens = buffer.add<StepToken>({}, out.token_count);
  const std::span cache_indices = buffer.add<int32_t>({}, groups * tokens.size());
  const std::span rows = buffer.add(step.rows, out.row_count);
  out.logit_tokens = buffer.on_device(buffer.add(step.logit_tokens, out.row_count));
  const std::span plans = buffer.add<DevicePlan>({}, attention_.size());
  out.tokens = buffer.on_device(tokens);
  out.cache_indices = buffer.on_device(cache_indices);
  out.rows = buffer.on_device(rows);
  out.plans = buffer.on_device(plans);
  write_tokens(step, tokens);
  std::ranges::fill(cache_indices, -1);
  step.locate_tokens(groups, cache_indices.data(), tokens.size());

  out.copies = buffer.on_device(buffer.add(step.copies));
  out.pieces = buffer.on_device(buffer.add(step.pieces));
  const std::span texts = buffer.add(step.texts);
  out.texts = buffer.on_device(texts);
  const int32_t first_bias = buffer.index_of(buffer.add(step.biases));
  const std::span pages = buffer.add(step.pages);
  for (PooledText& text : texts) text.first_page += buffer.index_of(pages);
  for (SampleRow& row : rows) {
    row.first_bias += first_bias;
    row.first_page += buffer.index_of(pages);
  }

  const PageTables tables{buffer.on_device(pages), buffer.on_device(buffer.add(step.table_starts)),
                          groups};
  for (size_t index = 0; const auto& [kind, grid, limits] : attention_) {
    plan_.build({step.sequences, step.tables(groups), kind.tables, kind.window}, limits);
    plans[index++] = write_plan(plan_, tables, buffer);
    if (!out.replayable) out.most_teams = std::max(out.most_teams, plan_.teams());
  }
  out.bytes = buffer.size();
  return out;
}

}  // namespace cria::cuda
