#include "tokenizer/algorithms/regex.h"

#include <gmock/gmock.h>

#include "tests/tokenizer/fixtures.h"

namespace cria::tokenizer {
namespace {

using ::testing::HasSubstr;
using ::testing::Property;
using ::testing::Throws;
using ::testing::ThrowsMessage;

TEST(SplitPattern, MatchesWhatOnigurumaDoes) {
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

TEST(SplitPattern, RefusesWhatPcre2WouldReadDifferentlyOrNotAtAll) {
  for (const char* pattern :
       {R"(\w+)",    R"(\h)",  R"(\b)",        R"(\xe9)",     R"(\C)",
        R"(a\K)",    "[a[b]]", "[a-z&&b]",     "[[:alpha:]]", "a{1,3}+",
        "a{2}?",     "(?m:.)", "a(?i)b|c",     "(*ACCEPT)",   R"((?i:[\p{Lu}]))",
        "(?i:(Ss))", "(?i)ß",  R"(\p{Alnum})", "(a",          "a)",
        "[a",        "\\",     R"(\p)",        R"(\p{L)",     R"(\u12)",
        R"(\x)"}) {
    EXPECT_THAT([&] { return Regex(pattern); },
                Throws<Error>(Property(&Error::code, ErrorCode::unsupported)))
        << pattern;
  }
}

TEST(SplitPattern, RepeatsAGroupBeyondTheDefaultJitStack) {
  const std::string text(1 << 18, 'a');
  const auto matches = Regex("(?:a|bc)+").find_all(text);
  ASSERT_EQ(matches.size(), 1);
  EXPECT_EQ(matches[0].end, text.size());
}

TEST(SplitPattern, GivesUpOnExponentialBacktracking) {
  EXPECT_THAT([] { return Regex(R"((?:a|aa)+\d)").find_all(std::string(80, 'a')); },
              ThrowsMessage<Error>(HasSubstr("match limit")));
}

}  // namespace
}  // namespace cria::tokenizer
