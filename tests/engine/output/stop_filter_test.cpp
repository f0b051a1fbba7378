#include "engine/output/stop_filter.h"

#include <gmock/gmock.h>

#include "tests/support/random.h"

namespace cria::testing {
namespace {

using Strings = std::vector<std::string>;
using ::testing::ElementsAre;

/// What is streamed for each piece, and then at the end if no stop was found.
Strings stream(const Strings& pieces, const Strings& texts) {
  const std::vector<StopString> stops(texts.begin(), texts.end());
  StopFilter filter(stops);
  Strings out;
  for (const std::string& piece : pieces) {
    if (filter.push(piece, /*armed=*/true, out.emplace_back()) != nullptr) return out;
  }
  filter.finish(out.emplace_back());
  return out;
}

TEST(StopStrings, NoPartOfAStopIsStreamed) {
  EXPECT_THAT(stream({"DEF", "G", "HI", "J"}, {"DEFGHIJ"}), ElementsAre("", "", "", ""));
}

TEST(StopStrings, TheEarliestEndWinsInEitherOrder) {
  EXPECT_THAT(stream({"hello"}, {"lo", "ell"}), ElementsAre("h"));
  EXPECT_THAT(stream({"hello"}, {"ell", "lo"}), ElementsAre("h"));
  EXPECT_THAT(stream({"hello"}, {"hello", "l"}), ElementsAre("he"));
}

TEST(StopStrings, HeldTextIsDeliveredAsSoonAsItIsSafe) {
  EXPECT_THAT(stream({"xa", "a", "c", "aa"}, {"aab"}), ElementsAre("x", "", "aac", "", "aa"));
}

TEST(StopStrings, AgreesWithSearchingTheWholeText) {
  Random random(1);
  const auto words = [&](int count, int least, int most) {
    Strings made(count);
    for (std::string& word : made) {
      for (const int letter : random.tokens(random.between(least, most), 2)) word += "ab"[letter];
    }
    return made;
  };
  for (int round = 0; round < 3000; ++round) {
    const Strings pieces = words(random.between(0, 8), 0, 4);
    const Strings stops = words(random.between(0, 3), 1, 7);
    std::string text;
    for (const std::string& piece : pieces) text += piece;
    std::pair<size_t, size_t> first = {SIZE_MAX, SIZE_MAX};  // end, start
    for (const std::string& stop : stops) {
      const size_t start = text.find(stop);
      if (start != std::string::npos) first = std::min(first, {start + stop.size(), start});
    }
    std::string streamed;
    for (const std::string& piece : stream(pieces, stops)) streamed += piece;
    ASSERT_EQ(streamed, text.substr(0, first.second)) << round;
  }
}

}  // namespace
}  // namespace cria::testing
