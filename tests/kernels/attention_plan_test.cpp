#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "tests/kernels/attention_cases.h"

namespace cria::testing {
namespace {

int chunks_of(const AttentionPiece& piece) {
  return ceil_div(piece.end_key - piece.first_chunk_key(), kChunkKeys);
}

/// What a plan is like for the 8B shape on an H100, where a team is 8 blocks.
struct H100Plan : AttentionPlan {
  static constexpr int kTeams = 33;

  explicit H100Plan(const std::vector<Lengths>& lengths) {
    Random random(1);
    AttentionCase problem{.teams = kTeams};
    add_sequences(lengths, random, problem);
    PlanLimits limits{kTeams, 16};
    limits.make_room_for(2048, 64, lengths.front().cached + lengths.front().queries);
    problem.partials = limits.partials;
    static_cast<AttentionPlan&>(*this) = problem.plan(limits.tile_tokens);
    for (int team = 0; team < teams(); ++team) {
      int own = 0;
      for (int i = team_starts[team]; i < team_starts[team + 1]; ++i) own += chunks_of(pieces[i]);
      chunks += own;
      busiest = std::max(busiest, own);
    }
  }

  [[nodiscard]] double evenness() const { return 1.0 * chunks / kTeams / busiest; }

  int chunks = 0;
  int busiest = 0;
};

/// Each token's pieces, by their places among its partial results.
std::map<int, std::map<int, AttentionPiece>> pieces_by_token(const AttentionPlan& plan) {
  std::map<int, std::map<int, AttentionPiece>> all;
  for (const AttentionPiece& piece : plan.pieces) {
    for (const AttentionQuery& query :
         std::span(plan.queries).subspan(piece.first_query, piece.query_count)) {
      const bool is_only = piece.partial == AttentionPiece::kOnlyPiece;
      EXPECT_TRUE(all[query.token]
                      .emplace(is_only ? -1 : query.first_partial + piece.partial, piece)
                      .second);
    }
  }
  return all;
}

void expect_whole_cover(const AttentionCase& problem, int sequence, int position,
                        const std::map<int, AttentionPiece>& pieces) {
  const int oldest = oldest_key(position, problem.window);
  int next = pieces.begin()->second.begin_key;
  ASSERT_LE(next, oldest);
  for (bool is_first = true; const auto& [partial, piece] : pieces) {
    ASSERT_EQ(piece.begin_key, next);
    next = piece.end_key;
    const bool in_one_segment =
        piece.begin_key / kSegmentKeys == (piece.end_key - 1) / kSegmentKeys;
    ASSERT_TRUE(is_first ? in_one_segment || pieces.size() == 1 || next % kSegmentKeys == 0
                         : in_one_segment && (piece.starts_segment() || chunks_of(piece) == 1));
    for (int key = std::max(piece.begin_key, oldest); key < std::min(next, position + 1);
         key += 16) {
      ASSERT_EQ(problem.tables().cache_index(piece.sequence, 0, key),
                problem.tables().cache_index(sequence, 0, key));
    }
    is_first = false;
  }
  ASSERT_GT(next, position);
}

TEST(AttentionPlans, CoverEveryKeyOnceInTheFixedOrderAndWithinTheirRoom) {
  size_t shared_tokens = 0;
  for (uint32_t seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    AttentionCase problem{.window = random.chance(0.6) ? 0 : random.between(1, 3000),
                          .teams = random.between(1, 40),
                          .partials = random.chance(0.5) ? 10'000 : random.between(0, 100)};
    add_sequences(random_lengths(random, random.between(1, 20), 5000, 60), random, problem);
    const int tile_tokens = random.between(1, 24);
    const AttentionPlan plan = problem.plan(tile_tokens, random.between(0, 80));
    ASSERT_LE(plan.teams(), problem.teams);
    ASSERT_EQ(std::ranges::adjacent_find(plan.team_starts), plan.team_starts.end());
    ASSERT_LE(std::ranges::max(plan.pieces, {}, &AttentionPiece::query_count).query_count,
              tile_tokens);
    ASSERT_LE(partials_of(plan), problem.partials);

    const auto pieces = pieces_by_token(plan);
    shared_tokens += plan.queries.size() - pieces.size();
    for (int nth = 0; const SequenceSpan& sequence : problem.sequences) {
      for (int i = 0; i < sequence.token_count; ++i) {
        const std::map<int, AttentionPiece>& own = pieces.at(sequence.first_token + i);
        expect_whole_cover(problem, nth, sequence.position + i, own);
        const auto merge =
            std::ranges::find(plan.merges, sequence.first_token + i, &AttentionMerge::token);
        ASSERT_EQ(merge == plan.merges.end(), own.contains(-1));
        if (own.contains(-1)) continue;
        ASSERT_EQ(merge->first_partial, own.begin()->first);
        ASSERT_EQ(merge->first_partial + merge->count - 1, own.rbegin()->first);
        ASSERT_EQ(merge->count, std::ssize(own));
      }
      ++nth;
    }
  }
  EXPECT_GT(shared_tokens, 1000);
}

TEST(AttentionPlans, SpreadATurnOfAnyLengthOverTheWholeCard) {
  for (const int cached : {32'000, 128'000}) {
    for (int tokens = 1; tokens <= 600; tokens += 1 + tokens / 8) {
      EXPECT_GT(H100Plan({{cached, tokens}}).evenness(), 0.9) << tokens << " after " << cached;
    }
  }
}

TEST(AttentionPlans, ReadTheCacheOnceForADraft) { EXPECT_EQ(H100Plan({{32'768, 16}}).chunks, 257); }

TEST(AttentionPlans, ReadSharedPagesOnceForEachTileOfSequences) {
  std::vector<Lengths> lengths(64, {8192 + 100, 1, 8192});
  lengths.front().shared = 0;
  const H100Plan plan(lengths);
  EXPECT_EQ(plan.chunks, 4 * 64 + 64);
  EXPECT_GT(plan.evenness(), 0.9);
  EXPECT_EQ(partials_of(plan), 64 * (8 + 1));
}

// Four requests with a common system prompt, each with four choices.
TEST(AttentionPlans, PreferTheLongerOfTwoSharedPrefixes) {
  std::vector<Lengths> lengths(16, {8192, 1, 8192});
  for (int request = 0; request < 4; ++request) lengths[4 * request].shared = request > 0 ? 512 : 0;
  EXPECT_EQ(H100Plan(lengths).chunks, 4 * 64 + 16);
}

}  // namespace
}  // namespace cria::testing
