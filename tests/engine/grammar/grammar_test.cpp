// That outputs are valid is tested in test_outputs.py, and that a schema's valid values are allowed
// in schema_values_test.cpp. Here: syntax, that masks agree with the matcher, and what is refused.

#include "engine/grammar/grammar.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <random>

#include "cria/error.h"
#include "tests/engine/grammar/vocabulary.h"

namespace cria::grammar {
namespace {

using testing::HasSubstr;
using Texts = std::vector<std::string>;

std::string repeated(std::string_view text, int times) {
  std::string all;
  while (times-- > 0) all += text;
  return all;
}

auto blames(Syntax syntax, const std::string& cause) {
  const char* key = std::array{"json_schema", "regex", "grammar"}[static_cast<int>(syntax)];
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::what, HasSubstr(cause)),
                     testing::Property(&Error::code, ErrorCode::invalid_request),
                     testing::Property(&Error::parameter, key)));
}

class Grammars : public testing::Test {
 protected:
  static constexpr int kVocabSize = 300;  // with ids that the tokenizer lacks

  Matcher start(Syntax syntax, std::string_view text) {
    return compiler.compile(*parse(syntax, text));
  }

  static bool matches(Matcher matcher, std::string_view text) {
    for (const char byte : text) {
      if (!matcher.accept({&byte, 1})) return false;
    }
    return matcher.is_complete();
  }

  static std::vector<Token> allowed(Matcher& matcher) {
    std::vector<uint32_t> mask((kVocabSize + 31) / 32, ~0U);
    matcher.fill_mask(mask);
    std::vector<Token> tokens;
    for (Token token = 0; token < std::ssize(mask) * 32; ++token) {
      if ((mask[token / 32] >> token % 32 & 1) != 0) tokens.push_back(token);
    }
    return tokens;
  }

  void expect_language(Syntax syntax, std::string_view text, const Texts& in, const Texts& out) {
    SCOPED_TRACE(text);
    const Matcher first = start(syntax, text);
    for (const std::string& member : in) EXPECT_TRUE(matches(first, member)) << member;
    for (const std::string& other : out) EXPECT_FALSE(matches(first, other)) << other;

    std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
    Matcher matcher = first;
    for (int i = 0; i < 40; ++i) {
      std::vector<Token> accepted;
      for (Token token = 0; token < kVocabSize; ++token) {
        if (!matcher.accept(vocabulary.bytes(token))) continue;
        accepted.push_back(token);
        matcher.rollback(1);
      }
      ASSERT_EQ(allowed(matcher), accepted);
      if (accepted.empty()) {
        ASSERT_TRUE(matcher.is_complete());
        matcher = first;
        continue;
      }
      // Half of the time, one of the longer tokens at the end.
      const size_t choices = i % 2 == 0 ? accepted.size() : std::min<size_t>(accepted.size(), 16);
      matcher.accept(vocabulary.bytes(accepted[accepted.size() - 1 - random() % choices]));
    }
  }

  static void expect_refusals(Syntax syntax,
                              const std::vector<std::pair<std::string, std::string>>& cases) {
    for (const auto& [text, cause] : cases) {
      const auto read = [syntax, source = text] { parse(syntax, source); };
      EXPECT_THAT(read, blames(syntax, cause)) << text.substr(0, 80);
    }
  }

  Vocabulary vocabulary;
  Compiler compiler{vocabulary, kVocabSize};
};

TEST_F(Grammars, SchemasAllowTheirValues) {
  const auto expect = [&](std::string_view schema, const Texts& in, const Texts& out) {
    expect_language(Syntax::json_schema, schema, in, out);
  };
  expect("true", {"null", "-1.5e+30", R"("\ud83d\ude00\/é")", R"({ "a" : [ 1, {} ] })", "[ ]"},
         {"", " 1", "01", "1.", "[1,]", "[  ]", "[\n]", R"("\ud83d")", "\"\t\"", "\"\xED\xA0\x80\"",
          "\"\xC0\x80\""});
  expect(R"({"properties": {"b": {}, "a": {}, "c": {}}, "required": ["a"]})",
         {R"({"a":1})", R"({"b":1,"a":1})", R"({"a":1, "c":1})"},
         {"{}", R"({"a":1,"b":1})", R"({,"a":1})", R"({"a":1,"d":1})"});
  expect(R"({"items": {"minLength": 2, "maxLength": 6}, "minItems": 1, "maxItems": 2})",
         {R"(["é\n"])", R"(["\"\\\u0041😀\ud83d\ude00a", "aa"])"},
         {"[]", R"(["é"])", R"(["aaaaaaa"])", R"(["aa","aa","aa"])"});
  expect(R"({"type": "number", "exclusiveMinimum": -1.25, "exclusiveMaximum": 100})",
         {"-1.249", "-1", "-0.5", "-0.0", "0", "9", "99.9999999999999", "9.9e1", "-5E-01"},
         {"-1.25", "-1.250", "-1.3", "-10", "100", "100.0", "1e9", "1e2", "-1.25e0"});
  expect(R"({"type": "integer", "minimum": 19, "maximum": 1e300})", {"19", "20", "100"},
         {"18", "9", "-20", "19.5"});
  expect(R"({"pattern": "b\"|^c"})", {R"("ab\"a")", R"("ca")"}, {R"("ac")", R"("b"")"});
  expect(R"({"format": "date"})", {R"("2024-02-29")", R"("2000-02-29")", R"("1999-12-31")"},
         {R"("2023-02-29")", R"("1900-02-29")", R"("2024-04-31")"});
  expect(R"({"format": "duration"})", {R"("P1Y2M3DT4H5M6S")", R"("PT90M")", R"("P2W")"},
         {R"("P")", R"("PT")", R"("P1H")"});
  expect(R"({"format": "uri", "maxLength": 200})", {R"("https://www.example.org:80/a?b=c")"},
         {R"("example.org")", R"("http://a.org/a b")"});
  expect(R"({"format": "hostname"})", {R"("a-b.example.org")"}, {R"("-a")", R"("a..b")"});
  expect(R"({"format": "email", "minLength": 10, "maxLength": 254})", {R"("ann.lee@example.org")"},
         {R"("ann..lee@example.org")", R"("ann.lee.example.org")"});
  expect(R"({"format": "email", "pattern": "^[a-z]+@[a-z.]+$", "maxLength": 255})",
         {R"("ann@example.org")"}, {R"("a1@example.org")"});
  expect(R"({"format": "base64"})", {R"("")", R"("Y3JpYQ==")", R"("YWI=")"},
         {R"("YQ")", R"("YR==")"});
  expect(R"({"type": "integer", "format": "int32", "enum": [1, 3000000000]})", {"1"},
         {"3000000000"});
  expect(R"({"$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": {"const": 1}}})", {"1"}, {"2"});
}

TEST_F(Grammars, RegexesMatchTheWholeText) {
  const auto expect = [&](std::string_view regex, const Texts& in, const Texts& out) {
    expect_language(Syntax::regex, regex, in, out);
  };
  expect("", {""}, {"a"});
  expect("^a|b$", {"a", "b"}, {"ab", "aa"});
  expect("luluk", {"luluk"}, {"luk"});
  expect(".{5,100000}", {"aaaaé", repeated("a", 300)}, {"aaaé", "aaaaa\n", "aaaaa\xFF"});
  expect("[ab]{0,8}ab", {"ab", "aaaaaaaaab"}, {"aaaaaaaaaab", "aa"});
  expect(R"([\u07ff-\u0801\uffff-\U00010001]x{)", {"\u07ffx{", "\u0800x{", "\U00010001x{"},
         {"\u07fex{", "\u0802x{", "\U00010002x{"});
  expect(R"(\D\S\W)", {"éé-", "éé€"}, {"\u0663é-", "é\u00a0-", "ééé"});
  expect(R"(\s[\w\W][\s\S][\d\D])", {"\u00a0é\u00a0\u0663"}, {"\ufeffaaa"});
  expect(R"((?!.*aa)(?=a)\w+)", {"a", "aba"}, {"b", "abaa"});
  expect(R"((?!a$)[ab]\n?)", {"b", "b\n"}, {"a", "a\n"});
}

TEST_F(Grammars, GbnfIsReadAsPeopleSaveIt) {
  expect_language(
      Syntax::gbnf,
      "\xEF\xBB\xBF# Sums\r\nroot ::= sum # all\r\n\r\nsum ::=\r\n  term (gap \"+\" gap "
      "term)*\r\nterm ::= [a-b\\]#-]{1, 3} | \"(\" sum \")\"\r\n  | \"\\x23\\u00e9\" .\r\n"
      "gap ::= (\" \" gap)?",
      {"a", "(ab  +(]#-))+ b", "#é\n"}, {"", "aaaa", "(a", "a+"});
  expect_language(Syntax::gbnf, "root ::= \"(\" root \")\" root | \"a\"?", {"", "(a)(())a"},
                  {")(", "aa"});
}

TEST_F(Grammars, TokensWithoutTextAreNeverAllowedAndMarkersAreText) {
  Matcher matcher = start(Syntax::regex, "(.|\n|\r)*");
  const std::vector<Token> tokens = allowed(matcher);
  EXPECT_THAT(tokens, testing::Contains(Vocabulary::kSpecial + 1));
  EXPECT_THAT(tokens, testing::Each(testing::Lt(vocabulary.size())));
  for (const Token token : {Vocabulary::kSpecial, 0xFF, kVocabSize - 1, kVocabSize, -1}) {
    EXPECT_FALSE(matcher.accept(vocabulary.bytes(token)));
    EXPECT_THAT(tokens, testing::Not(testing::Contains(token)));
  }
}

TEST_F(Grammars, ACopyGoesItsOwnWayAndRollsBack) {
  Matcher first = start(Syntax::regex, "x{16}(y|z)");
  for (int i = 0; i < 16; ++i) ASSERT_TRUE(first.accept("x"));
  Matcher second = first;
  ASSERT_TRUE(first.accept("y"));
  EXPECT_TRUE(first.is_complete());
  EXPECT_THAT(allowed(second), testing::ElementsAre('y', 'z'));
  second.rollback(16);
  EXPECT_TRUE(matches(second, repeated("x", 16) + "z"));
  EXPECT_THAT(allowed(first), testing::IsEmpty());
}

TEST_F(Grammars, AFaultySchemaIsRefusedWithItsPlace) {
  expect_refusals(
      Syntax::json_schema,
      {{R"({"properties": {"a/b": {"not": 1}}})", R"(json_schema: "not" at "#/properties/a~1b")"},
       {R"({"anyOf": [{}, {"multipleOf": 0}]})", R"("multipleOf" at "#/anyOf/1" must be above 0)"},
       {R"({"properties": {")" + repeated("k", 90) + R"(": {"items": {"oneOf": []}}}})",
        R"(kk.../items" is empty)"},
       {R"({"oneOf": [{"const": 1}, {"const": 1.0}]})", "no text"},
       {R"({"items": {"pattern": "(a)\\1"}})",
        R"("pattern" at "#/items" is refused: a backreference)"},
       {R"({"not": {"patternProperties": {"(": {}}}})", R"("patternProperties" at "#/not")"},
       {R"({"not": {"pattern": ")" + repeated("a", 9000) + "\"}}", "too large to search for"},
       {R"({"dependentRequired": {"a": [1]}})", "must list strings"},
       {R"({"$schema": "http://json-schema.org/draft-03/schema#", "extends": {}})", "use draft 4"},
       {R"({"$ref": "a", "$defs": {"b": {"$id": "b", "$dynamicAnchor": "n"},
            "a": {"$id": "a", "$dynamicAnchor": "n", "items": {"$dynamicRef": "#n"}}}})",
        "depends on the way to it"},
       {R"({"$ref": "#name"})", "points to nothing"},
       {R"({"if": {"not": {"$ref": "#"}}})", "back to it"},
       {R"({"$ref": "other.json"})", "must point into this schema"},
       {R"({"$ref": "#/$defs/a"})", "points to nothing"},
       {R"({"anyOf": [{"$ref": "#"}, {"type": "null"}]})", "back to it"},
       {R"({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]})",
        "no text of finite length"},
       {R"({"type": "integer", "minimum": 1.2, "maximum": 1.8})", "matches the number at"},
       {R"({"type": "string", "format": "date", "pattern": "^a"})", "matches the string at"},
       {R"({"type": "array", "minItems": 3, "maxItems": 2})", R"("minItems" at "#" is above)"},
       {R"({"minItems": 10001})", "is above 10000"},
       {R"({"minLength": -1})", "must be a whole number"},
       {R"({"type": "text"})", "must name null"},
       {R"({"required": "a"})", "cannot be a string"},
       {R"({"items": [1]})", R"("#/items/0" must be an object)"},
       {"false", "no text"},
       {"{", "invalid JSON"},
       {repeated("[", 1000), "nests deeper than 80"}});
}

TEST_F(Grammars, ARegexIsRefusedByTheFeatureOrLimit) {
  expect_refusals(Syntax::regex, {{"a(?=b)", "regex: a lookahead after the start"},
                                  {"(?<!a)b", "a lookbehind"},
                                  {R"((a)\1)", "a backreference"},
                                  {"(?i)a", "a flag"},
                                  {R"(\p{L})", "a Unicode property"},
                                  {"a^b", "after the start"},
                                  {"(a$)b", "before the end"},
                                  {"a*+", "possessive"},
                                  {"*", "nothing to repeat"},
                                  {"[b-a]", "a range"},
                                  {"[a", "unfinished"},
                                  {"a)", "closes nothing"},
                                  {"a{,}", "a repeat in Python"},
                                  {"a{2,1}", "minimum is above"},
                                  {"a{99999999999}", "above 1000000"},
                                  {".{0,600}x", "take free text"},
                                  {"(ab){110000}", "over 200000 states"},
                                  {repeated("(", 1000), "nest deeper"},
                                  {repeated("a", 1 << 21), "larger than 1 MiB"},
                                  {"a\xFF", "not valid UTF-8 at byte 1"},
                                  {std::string("a\0", 2), "byte 1 is NUL"}});
}

TEST_F(Grammars, GbnfIsRefusedWithItsLineOrRule) {
  expect_refusals(Syntax::gbnf,
                  {{"start ::= \"a\"", "grammar: there is no rule \"root\""},
                   {"root ::= a\na ::= b", "line 2: the rule \"b\" is not defined"},
                   {"root ::= \"a\"\nroot ::= \"b\"", "line 2: the rule \"root\" is defined twice"},
                   {"root ::= \"a\"? root \"b\" | \"c\"", "\"root\" is left-recursive"},
                   {"root ::= \"a\" root", "\"root\" never ends"},
                   {"root ::= \"(\" root \")\"", "no text of finite length"},
                   {"root ::= \"a", "a string is unfinished"},
                   {R"(root ::= "\q")", "unknown escape"},
                   {"root ::= <think>", "angle brackets"},
                   {"root ::= \"a\"" + repeated("*", 1000), "nests deeper"}});
}

TEST_F(Grammars, SmallRulesInsideARecursiveOneAddNoAmbiguity) {
  const char* page = "root ::= \"<p>\" content* \"</p>\"\ncontent ::= text | root\ntext ::= [^<]+";
  expect_language(Syntax::gbnf, page, {"<p>a<p></p>b</p>", "<p>" + repeated("a", 3000) + "</p>"},
                  {"<p><p></p>"});
}

TEST_F(Grammars, OneSlowMaskIsCutShort) {
  // Each of these tokens runs through 300 ambiguous rules, a hundred times over.
  for (int i = 0; i < 5000; ++i) vocabulary.add(fmt::format("{:04}{}", i, repeated("a", 96)));
  std::string root = "root ::= (\"x\"";
  std::string rules;
  for (int i = 0; i < 300; ++i) {
    root += fmt::format(" | r{} \"!\"?", i);
    rules += fmt::format("r{0} ::= [0-9a] | \"<{0}\" r{0} \">\"\n", i);
  }
  Compiler larger(vocabulary, vocabulary.size());
  Matcher matcher = larger.compile(*parse(Syntax::gbnf, root + ")*\n" + rules));
  std::vector<uint32_t> mask((vocabulary.size() + 31) / 32);
  EXPECT_THAT([&] { matcher.fill_mask(mask); }, blames(Syntax::gbnf, "too ambiguous"));
  // The tokens are tried in order, and the mask is written only after the last.
  EXPECT_THAT(mask, testing::Each(0));
}

TEST_F(Grammars, RunawayAmbiguityEndsInAnError) {
  Matcher matcher = start(Syntax::gbnf, "root ::= (. root{400} \"!\"?)?");
  const auto follow = [&] {
    for (int i = 0; i < 1000 && matcher.accept("a"); ++i) allowed(matcher);
  };
  EXPECT_THAT(follow, blames(Syntax::gbnf, "grammar: it is too ambiguous"));
}

}  // namespace
}  // namespace cria::grammar
