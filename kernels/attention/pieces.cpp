// The second half of a plan: where tiles are cut, and which team takes each piece.

#include <algorithm>
#include <functional>
#include <numeric>

#include "kernels/attention/plan.h"

namespace cria {
namespace {

// A team takes up to this part of its share more, to finish a tile or a segment.
constexpr int kSlackDivisor = 16;

}  // namespace

void PlanLimits::make_room_for(int step_tokens, int sequences, int context) {
  // Each team may start within a segment, which costs half of its chunks on average. The most
  // segments are cut off when there are half as many tiles as teams, and then it is half of them.
  const int64_t for_cuts =
      int64_t{teams} * tile_tokens * (kSegmentChunks / 2 + ceil_div(context, 4 * kSegmentKeys));
  const int64_t for_sharing = int64_t{sequences} * (kSegmentChunks + 2);
  partials = static_cast<int>(
      std::min(for_cuts + for_sharing, int64_t{step_tokens} * ceil_div(context, kChunkKeys)));
}

/// The end of the longest piece that starts at chunk `from` and does not pass `to`.
int AttentionPlan::Tile::end_of_piece(int from, int to) const {
  if (from == first_chunk() && shared_tile < 0) {
    const int whole_segments = to / kSegmentChunks * kSegmentChunks;
    const bool is_last = to == end_chunk() && !is_shared;
    return is_last || whole_segments <= from ? to : whole_segments;
  }
  return from % kSegmentChunks == 0 ? std::min(to, from + kSegmentChunks) : from + 1;
}

/// How many partial results these chunks leave, if one team takes them.
int AttentionPlan::Tile::partials(int from, int to) const {
  if (from == first_chunk() && to == end_chunk() && shared_tile < 0 && !is_shared) return 0;
  int count = 0;
  for (; from < to; from = end_of_piece(from, to)) count += all.query_count;
  return count;
}

/// Work goes to the team with the least, up to an even share, and the longest tiles go first. The
/// order of the passes keeps partial results few: only a tile's first piece can span segments, and
/// a cut within a segment leaves one for each chunk after it.
void AttentionPlan::assign(const PlanLimits& limits) {
  const auto chunk_cost = [&](const Tile& tile) {
    return int64_t{100} + tile.all.query_count * limits.token_cost;
  };
  tile_order_.clear();
  int64_t total = 0;
  for (int index = 0; Tile& tile : tiles_) {
    tile.next_chunk = tile.first_chunk();
    const int64_t cost = chunk_cost(tile) * (tile.end_chunk() - tile.first_chunk());
    tile_order_.emplace_back(-cost, index++);
    total += cost;
  }
  std::ranges::sort(tile_order_);
  const int64_t share = (total + limits.teams - 1) / limits.teams;

  assigned_.clear();
  loads_.clear();
  for (int team = 0; team < limits.teams; ++team) loads_.emplace_back(0, team);
  const auto give_some_of = [&](Tile& tile, int grain) {
    const int64_t cost = chunk_cost(tile);
    const int end =
        cut_for(tile, static_cast<int>((share - loads_.front().first + cost - 1) / cost),
                static_cast<int>(share / kSlackDivisor / cost), grain);
    if (end <= tile.next_chunk) return false;
    std::ranges::pop_heap(loads_, std::greater());
    loads_.back().first += cost * (end - tile.next_chunk);
    add_pieces(tile, end, loads_.back().second);
    std::ranges::push_heap(loads_, std::greater());
    return true;
  };
  for (const auto& [cost, index] : tile_order_) {
    Tile& tile = tiles_[index];
    if (tile.end_chunk() - tile.next_chunk > kSegmentChunks) give_some_of(tile, kSegmentChunks);
  }
  for (const auto& [cost, index] : tile_order_) {
    Tile& tile = tiles_[index];
    while (tile.end_chunk() - tile.next_chunk >= kSegmentChunks) {
      if (!give_some_of(tile, kSegmentChunks)) break;
    }
  }
  for (const auto& [cost, index] : tile_order_) {
    Tile& tile = tiles_[index];
    while (tile.next_chunk < tile.end_chunk()) give_some_of(tile, 1);
  }
}

/// Where a team with `room` for so many chunks stops: at the tile's end, or at a multiple of
/// `grain`, which may leave it nothing. A cut is paid for from the spare partials.
int AttentionPlan::cut_for(const Tile& tile, int room, int slack, int grain) {
  const int from = tile.next_chunk;
  const int end = tile.end_chunk();
  int cut = from + std::max(room, 1);
  if (cut + slack >= end) return end;
  if (round_up(cut, kSegmentChunks) <= cut + slack) cut = round_up(cut, kSegmentChunks);
  cut = cut / grain * grain;
  if (cut <= from) return from;
  const int added = tile.partials(from, cut) + tile.partials(cut, end) - tile.partials(from, end);
  if (added > spare_partials_) return end;
  spare_partials_ -= added;
  return cut;
}

void AttentionPlan::add_pieces(Tile& tile, int end_chunk, int team) {
  const bool is_only = tile.partials(tile.next_chunk, end_chunk) == 0;
  while (tile.next_chunk < end_chunk) {
    AttentionPiece piece = tile.all;
    piece.begin_key = std::max(piece.begin_key, tile.next_chunk * kChunkKeys);
    tile.next_chunk = tile.end_of_piece(tile.next_chunk, end_chunk);
    piece.end_key = std::min(piece.end_key, tile.next_chunk * kChunkKeys);
    if (!is_only) piece.partial = tile.piece_count++;
    assigned_.emplace_back(team, piece);
  }
}

void AttentionPlan::group_by_team() {
  team_starts.assign(1, 0);
  for (const auto& [team, piece] : assigned_) {
    if (team + 1 >= std::ssize(team_starts)) team_starts.resize(team + 2);
    ++team_starts[team];
  }
  // Each entry becomes the end of its team's pieces, and moves back as they are filled in.
  std::partial_sum(team_starts.begin(), team_starts.end(), team_starts.begin());
  pieces.resize(assigned_.size());
  for (size_t index = assigned_.size(); index-- > 0;) {
    const auto& [team, piece] = assigned_[index];
    pieces[--team_starts[team]] = piece;
  }
}

void AttentionPlan::place_partials() {
  merges.clear();
  int next = 0;
  for (const Tile& tile : tiles_) {
    if (tile.piece_count == 0 || tile.is_shared) continue;
    const int earlier = tile.shared_tile < 0 ? 0 : tiles_[tile.shared_tile].piece_count;
    for (int i = 0; i < tile.all.query_count; ++i) {
      AttentionQuery& query = queries[tile.all.first_query + i];
      if (earlier > 0) queries[tile.shared_query + i].first_partial = next;
      query.first_partial = next + earlier;
      merges.push_back({query.token, next, earlier + tile.piece_count});
      next += merges.back().count;
    }
  }
}

}  // namespace cria
