#include "tokenizer/algorithms/regex.h"

#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "tests/tokenizer/fixtures.h"

// oniguruma.h clashes with the C library's regex.h, which GoogleTest includes.
extern "C" unsigned long onig_get_retry_limit_in_match();
extern "C" int onig_set_retry_limit_in_match(unsigned long limit);

namespace cria::tokenizer {
namespace {

TEST(SplitPattern, MatchesWhatHuggingFaceDoes) {
  const auto cases = pattern_cases();
  ASSERT_FALSE(cases.empty());
  for (const PatternCase& expected : cases) {
    std::vector<std::string> matches;
    for (const auto [begin, end] : Regex(expected.pattern).find_all(expected.text)) {
      if (end > begin) matches.push_back(expected.text.substr(begin, end - begin));
    }
    EXPECT_EQ(matches, expected.matches) << expected.pattern;
  }
}

TEST(SplitPattern, RefusesWhatDoesNotCompileAndCallouts) {
  for (const char* pattern :
       {"(a", "a)", "[a", "\\", R"(\xe9)", R"(\p{L)", "\\p{a\nb}", "(?{hook})", "(*COUNT)"}) {
    EXPECT_THAT([&] { return Regex(pattern); },
                testing::fails_with(ErrorCode::unsupported, "the pattern"))
        << pattern;
  }
}

TEST(SplitPattern, RepeatsAGroupOverALongText) {
  const std::string text(1 << 18, 'a');
  const auto matches = Regex("(?:a|bc)+").find_all(text);
  ASSERT_EQ(matches.size(), 1);
  EXPECT_EQ(matches[0].end, text.size());
}

TEST(SplitPattern, GivesUpOnExponentialBacktracking) {
  EXPECT_THAT([] { return Regex(R"((?:a|aa)+\d)").find_all(std::string(80, 'a') + "!1"); },
              testing::fails_with(ErrorCode::internal, "retry-limit"));
}

TEST(SplitPattern, RefusesAMatchThatWouldMakeNoProgress) {
  EXPECT_THAT([] { return Regex(R"((?<=\Ka))").find_all("aaa"); },
              testing::fails_with(ErrorCode::internal, "starts before the search"));
}

TEST(SplitPattern, NeitherUsesNorChangesTheHostsLimits) {
  const auto before = onig_get_retry_limit_in_match();
  onig_set_retry_limit_in_match(1);
  EXPECT_EQ(Regex("x|y|z|a+b").find_all("aaacab").size(), 1);
  EXPECT_EQ(onig_get_retry_limit_in_match(), 1);
  onig_set_retry_limit_in_match(before);
}

}  // namespace
}  // namespace cria::tokenizer
