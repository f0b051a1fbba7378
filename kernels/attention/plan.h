#pragma once

// Divides a step's attention among teams of workers, for either back end. A team has a worker for
// each key-value head, and all of them walk the same list of pieces.
//
// A tile is a few tokens that read the same keys, so that those are read once for all: a run of one
// sequence's tokens, or sequences that share a prefix. A piece is a tile and a range of its keys.
// If a token has several pieces, each leaves a partial result, and a merge adds those up.

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "kernels/attention/softmax.h"
#include "kernels/shapes.h"

namespace cria {

/// A token of a tile.
struct AttentionQuery {
  int32_t token = 0;  ///< Its index among the step's.
  int32_t position = 0;
  int32_t first_partial = 0;  ///< Where the tile's partial results for it start.
};

/// To keep the order of sums (see softmax.h), its keys are one chunk, or the start of one segment,
/// or whole segments from the first that its tokens see.
struct AttentionPiece {
  static constexpr int32_t kOnlyPiece = -1;

  int32_t sequence = 0;  ///< Whose page tables list the keys.
  int32_t first_query = 0;
  int32_t query_count = 0;
  int32_t begin_key = 0;
  int32_t end_key = 0;
  int32_t partial = kOnlyPiece;  ///< Its place among the tile's pieces.

  [[nodiscard]] CRIA_HOST_DEVICE int first_chunk_key() const {
    return begin_key / kChunkKeys * kChunkKeys;
  }
  [[nodiscard]] CRIA_HOST_DEVICE bool starts_segment() const {
    return first_chunk_key() % kSegmentKeys == 0;
  }
};

/// A token's partial results, which are in the order of their keys.
struct AttentionMerge {
  int32_t token = 0;
  int32_t first_partial = 0;
  int32_t count = 0;
};

struct PlanLimits {
  int teams = 1;
  int tile_tokens = 1;
  int partials = 0;  ///< With fewer, a plan shares less and is less even, but there always is one.
  /// The time for each token of a tile, as a percentage of that for reading the keys.
  int token_cost = 0;

  /// Sets `partials` to what nearly any step within these sizes can use.
  void make_room_for(int step_tokens, int sequences, int context);
};

/// Which of a step's keys some layers read.
struct KeySource {
  std::span<const SequenceSpan> sequences;
  PageTables tables;
  std::span<const int> used_tables;
  int window = 0;
};

/// It keeps its vectors' capacity, so that a steady state allocates nothing.
class AttentionPlan {
 public:
  void build(const KeySource& source, const PlanLimits& limits);

  /// Those that have work, which are the first.
  [[nodiscard]] int teams() const { return static_cast<int>(team_starts.size()) - 1; }

  std::vector<AttentionQuery> queries;
  std::vector<AttentionPiece> pieces;
  std::vector<int32_t> team_starts;  ///< [teams + 1] where each one's pieces start
  std::vector<AttentionMerge> merges;

 private:
  struct Tile {
    AttentionPiece all;      ///< Its tokens, and all of their keys that it reads.
    int shared_tile = -1;    ///< The one that reads the keys before these, if any.
    bool is_shared = false;  ///< Whether other tiles read the keys after these.
    int next_chunk = 0;      ///< The first that no team has yet.
    int piece_count = 0;     ///< So far.
    int shared_query = 0;    ///< Where its tokens start among `shared_tile`'s queries.

    [[nodiscard]] int first_chunk() const { return all.begin_key / kChunkKeys; }
    [[nodiscard]] int end_chunk() const { return ceil_div(all.end_key, kChunkKeys); }
    [[nodiscard]] int end_of_piece(int from, int to) const;
    [[nodiscard]] int partials(int from, int to) const;
  };

  /// A sequence with few enough new tokens to be in a tile with others.
  struct ShortRun {
    int sequence;
    int first_page;
    int end_page;           ///< Of those that were full before this step.
    int shared_chunks = 0;  ///< With the next run.
  };

  int add_tile(const KeySource& source, int sequence, int first, int count);
  void sort_short_runs(const KeySource& source);
  void tile_short_runs(const KeySource& source, const PlanLimits& limits);
  void share_chunks(int first_tile, int chunks);
  void assign(const PlanLimits& limits);
  int cut_for(const Tile& tile, int room, int slack, int grain);
  void add_pieces(Tile& tile, int end_chunk, int team);
  void group_by_team();
  void place_partials();

  std::vector<Tile> tiles_;
  std::vector<ShortRun> runs_;
  std::vector<std::pair<int64_t, int>> tile_order_;       // a tile's cost, negated, and its index
  std::vector<std::pair<int64_t, int>> loads_;            // a heap of the teams' costs and indices
  std::vector<std::pair<int, AttentionPiece>> assigned_;  // each with its team
  int spare_partials_ = 0;
};

}  // namespace cria
