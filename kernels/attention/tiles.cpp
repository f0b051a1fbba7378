// The first half of a plan: which tokens read which keys together.

#include <algorithm>
#include <climits>
#include <cstring>

#include "kernels/attention/plan.h"

namespace cria {
namespace {

// Fewer would not repay the merge.
constexpr int kLeastSharedChunks = 2;

}  // namespace

void AttentionPlan::build(const KeySource& source, const PlanLimits& limits) {
  queries.clear();
  tiles_.clear();
  runs_.clear();
  spare_partials_ = limits.partials;
  for (int index = 0; index < std::ssize(source.sequences); ++index) {
    const auto [first_token, count, position] = source.sequences[index];
    const int first_page = oldest_key(position, source.window) / kPageTokens;
    if (count < limits.tile_tokens &&
        position / kChunkKeys - first_page / kChunkPages >= kLeastSharedChunks) {
      runs_.push_back({index, first_page, position / kPageTokens});
      continue;
    }
    const int tiles = ceil_div(count, limits.tile_tokens);
    for (int tile = 0; tile < tiles; ++tile) {
      const int first = count * tile / tiles;
      add_tile(source, index, first, count * (tile + 1) / tiles - first);
    }
  }
  sort_short_runs(source);
  tile_short_runs(source, limits);
  assign(limits);
  group_by_team();
  place_partials();
}

/// For `count` of a sequence's new tokens, from its `first`. Returns the tile's index.
int AttentionPlan::add_tile(const KeySource& source, int sequence, int first, int count) {
  const SequenceSpan& span = source.sequences[sequence];
  const int position = span.position + first;
  tiles_.push_back({.all = {.sequence = sequence,
                            .first_query = static_cast<int>(queries.size()),
                            .query_count = count,
                            .begin_key = oldest_key(position, source.window),
                            .end_key = position + count}});
  for (int i = 0; i < count; ++i) queries.push_back({span.first_token + first + i, position + i});
  return static_cast<int>(tiles_.size()) - 1;
}

/// Makes neighbours of the runs that start with the same pages, and notes how far they agree.
void AttentionPlan::sort_short_runs(const KeySource& source) {
  const auto pages_of = [&](const ShortRun& run, int table) {
    return std::span(&source.tables.page(run.sequence, table, run.first_page),
                     run.end_page - run.first_page);
  };
  std::ranges::sort(runs_, [&](const ShortRun& a, const ShortRun& b) {
    if (a.first_page != b.first_page) return a.first_page < b.first_page;
    const std::span left = pages_of(a, source.used_tables.front());
    const std::span right = pages_of(b, source.used_tables.front());
    const int order =
        std::memcmp(left.data(), right.data(), std::min(left.size_bytes(), right.size_bytes()));
    return order != 0 ? order < 0 : left.size() < right.size();
  });
  for (size_t index = 0; index + 1 < runs_.size(); ++index) {
    ShortRun& run = runs_[index];
    if (run.first_page != runs_[index + 1].first_page) continue;
    ptrdiff_t same = INT_MAX;
    for (const int table : source.used_tables) {
      const std::span own = pages_of(run, table);
      same = std::min(
          same, std::ranges::mismatch(own, pages_of(runs_[index + 1], table)).in1 - own.begin());
    }
    run.shared_chunks =
        static_cast<int>((run.first_page + same) / kChunkPages) - run.first_page / kChunkPages;
  }
}

/// A run joins those before it while that saves more reading, unless it has much more in common
/// with the next.
void AttentionPlan::tile_short_runs(const KeySource& source, const PlanLimits& limits) {
  const auto tokens_of = [&](size_t run) {
    return source.sequences[runs_[run].sequence].token_count;
  };
  for (size_t next = 0; next < runs_.size();) {
    const int first_tile = add_tile(source, runs_[next].sequence, 0, tokens_of(next));
    int tokens = tokens_of(next);
    int chunks = INT_MAX;
    for (int64_t joined = 0; ++next < runs_.size(); ++joined) {
      const int with_next = std::min(chunks, runs_[next - 1].shared_chunks);
      tokens += tokens_of(next);
      if (tokens > limits.tile_tokens || with_next < kLeastSharedChunks ||
          (joined + 1) * with_next <= joined * chunks ||
          runs_[next].shared_chunks > 2 * with_next) {
        break;
      }
      chunks = with_next;
      add_tile(source, runs_[next].sequence, 0, tokens_of(next));
    }
    if (chunks != INT_MAX) share_chunks(first_tile, chunks);
  }
}

/// Moves the first chunks of the tiles from `first_tile` on into one tile, if there is room for the
/// partial results that this makes.
void AttentionPlan::share_chunks(int first_tile, int chunks) {
  const std::span members = std::span(tiles_).subspan(first_tile);
  const int first_query = members.front().all.first_query;
  const auto end_query = static_cast<int>(queries.size());
  const int end_chunk = members.front().first_chunk() + chunks;
  Tile shared{.all = members.front().all, .is_shared = true};
  shared.all.first_query = end_query;
  shared.all.query_count = end_query - first_query;
  shared.all.end_key = end_chunk * kChunkKeys;
  const auto rest_of = [&](Tile member) {
    member.all.begin_key = shared.all.end_key;
    member.shared_tile = static_cast<int>(tiles_.size());
    member.shared_query = end_query + member.all.first_query - first_query;
    return member;
  };

  int partials = shared.partials(shared.first_chunk(), end_chunk);
  for (const Tile& member : members) {
    shared.all.begin_key = std::min(shared.all.begin_key, member.all.begin_key);
    partials += rest_of(member).partials(end_chunk, member.end_chunk());
  }
  if (partials > spare_partials_) return;
  spare_partials_ -= partials;
  std::ranges::transform(members, members.begin(), rest_of);
  tiles_.push_back(shared);
  queries.resize(end_query + shared.all.query_count);
  std::copy_n(&queries[first_query], shared.all.query_count, &queries[end_query]);
}

}  // namespace cria
