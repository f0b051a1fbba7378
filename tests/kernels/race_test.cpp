#include "kernels/race.h"

#include <gmock/gmock.h>

#include <cmath>

namespace cria::testing {
namespace {

using ::testing::FieldsAre;

// The known answers that Philox's authors publish with Random123.
TEST(Race, PhiloxGivesThePublishedValues) {
  EXPECT_THAT(philox({0, 0, 0, 0}, 0),
              FieldsAre(0x6627e8d5U, 0xe169c58dU, 0xbc57ac4cU, 0x9b00dbd8U));
  EXPECT_THAT(philox({~0U, ~0U, ~0U, ~0U}, ~0ULL),
              FieldsAre(0x408f276dU, 0x41c83b0eU, 0xa20bc7c6U, 0x6d5451fdU));
  EXPECT_THAT(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0x299f31d0a4093822),
              FieldsAre(0xd16cfe09U, 0x94fdccebU, 0x5001e420U, 0x24126ea1U));
}

TEST(Race, ATokenOfNoProbabilityLosesWhateverTheBits) {
  for (const uint64_t own : {~uint64_t{0}, uint64_t{0}}) {
    EXPECT_TRUE(std::isfinite(logit_of(race_key(0, own, 0))));
    for (const uint64_t other : {~uint64_t{0}, uint64_t{0}}) {
      EXPECT_EQ(token_of(std::max(race_key(0, own, 0), race_key(-INFINITY, other, 1))), 0);
    }
  }
}

// Counts the bit patterns with which a token beats a leader whose time is 1.
TEST(Race, AFarTokenWinsAsOftenAsItsProbabilitySays) {
  for (const float gap : {-1.0F, -10.0F, -20.5F, -30.0F}) {
    uint64_t winning = 0;
    for (uint64_t bit = uint64_t{1} << 63; bit != 0; bit /= 2) {
      if (logit_of(race_key(gap, winning | bit, 0)) > 0) winning |= bit;
    }
    const double expected = -std::expm1(-std::exp(double{gap}));
    EXPECT_NEAR(std::ldexp(winning, -64) / expected, 1, 4e-6) << gap;
  }
}

TEST(RankKey, OrdersByLogitThenByLowestId) {
  EXPECT_GT(rank_key(1, 9), rank_key(0.5F, 0));
  EXPECT_GT(rank_key(-1, 9), rank_key(-2, 0));
  EXPECT_GT(rank_key(-0.0F, 3), rank_key(0.0F, 4));
  EXPECT_GT(rank_key(-INFINITY, kMaxVocabulary - 1), 0U);
  EXPECT_EQ(token_of(rank_key(-3.25F, 262143)), 262143);
  EXPECT_EQ(logit_of(rank_key(-3.25F, 262143)), -3.25F);
}

}  // namespace
}  // namespace cria::testing
