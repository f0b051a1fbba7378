// A schema's masks allow every valid value, and its validator rejects the invalid ones that they
// let through. CRIA_SCHEMA_VALUES names another file that make_values.py has written.

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <array>
#include <cstdlib>
#include <fstream>

#include "engine/base/json.h"
#include "engine/base/json_writer.h"
#include "engine/grammar/grammar.h"
#include "tests/engine/grammar/vocabulary.h"

namespace cria::grammar {
namespace {

class SchemaValues : public testing::Test {
 protected:
  using Values = std::vector<std::string>;

  struct Expected {
    Values valid;
    Values masked;   ///< Invalid, and stopped by the masks.
    Values caught;   ///< Invalid, though the masks let them through.
    Values invalid;  ///< Either.
  };

  void expect(std::string_view schema, const Expected& expected) {
    SCOPED_TRACE(schema.substr(0, 300));
    const auto grammar = parse(Syntax::json_schema, schema);
    const Matcher start = compiler.compile(*grammar);
    const auto check = [&](const Values& texts, std::optional<bool> is_allowed, bool passes) {
      for (const std::string& text : texts) {
        if (is_allowed) {
          EXPECT_EQ(matches_whole(start, text, vocabulary), *is_allowed) << text.substr(0, 400);
        }
        EXPECT_EQ(passes_schema(*grammar, text), passes) << text.substr(0, 400);
      }
    };
    check(expected.valid, true, true);
    check(expected.masked, false, false);
    check(expected.caught, true, false);
    check(expected.invalid, std::nullopt, false);
  }

  /// For strings, which are given without their JSON.
  void expect_format(std::string_view format, Expected expected) {
    for (Values* texts : {&expected.valid, &expected.masked, &expected.caught}) {
      for (std::string& text : *texts) text = write_json_string(text);
    }
    expect(fmt::format(R"({{"type": "string", "format": "{}"}})", format), expected);
  }

  static bool passes(std::string_view schema, std::string_view json) {
    return passes_schema(*parse(Syntax::json_schema, schema), json);
  }

  Vocabulary vocabulary;
  Compiler compiler{vocabulary, vocabulary.size()};
};

TEST_F(SchemaValues, DrawnByHypothesisAndJudgedByJsonschema) {
  const char* other = std::getenv("CRIA_SCHEMA_VALUES");  // NOLINT(concurrency-mt-unsafe)
  std::ifstream file(other != nullptr ? other : CRIA_TEST_DATA "/grammar/values.jsonl");
  size_t count = 0;
  for (std::string line; std::getline(file, line);) {
    const JsonDocument document(line, ErrorCode::internal);
    const JsonView entry = document.root();
    SCOPED_TRACE(entry.require<std::string>("name"));
    EXPECT_NO_THROW(expect(
        entry.require<std::string>("schema"),
        {.valid = entry.require<Values>("valid"), .invalid = entry.require<Values>("invalid")}));
    count += entry.at("valid").size();
  }
  EXPECT_GT(count, 500U);
}

TEST_F(SchemaValues, NumbersKeepTheirSpelling) {
  expect(R"({"type": "number", "minimum": 0})",
         {.valid = {"1e-5", "1E+300", "25e-3", "0.5e1", "-0.0", "0.30000000000000004",
                    "123456789012345678901234567890.1234567890123456789012345"},
          .masked = {"-1e-5", "-0.1"},
          .caught = {"1e999"}});
  expect(R"({"type": "number", "exclusiveMinimum": 2.5e-12, "exclusiveMaximum": 1.5e12})",
         {.valid = {"2.51e-12", "3e-012", "1e-11", "1e-9", "1e0", "9e9", "9.9e11", "1.49e+12"},
          .masked = {"2.5e-12", "9e-13", "1e-20", "1e-100", "1.5e12", "1e13", "1e20", "1e100", "0"},
          .caught = {"15e11", "0.25e-11", "1499999999999.99999999"}});
  expect(R"({"type": "integer"})",
         {.valid = {"89014103211118510721", "1e3", "25E+3", "5.0", "-2.00"},
          .masked = {"1.5", "1e-1"}});
  expect(R"({"type": "integer", "minimum": 1990, "maximum": 2030})",
         {.valid = {"2e3", "2030", "2030.0"},
          .masked = {"2030.01", "1e3", "85", "2031"},
          .caught = {"1990e1"}});
  expect(R"({"type": "integer", "format": "int64", "exclusiveMaximum": 9223372036854775807})",
         {.valid = {"9223372036854775806", "-9223372036854775808"},
          .masked = {"9223372036854775807", "18446744073709551615"}});
  expect(R"({"enum": [1e-5, 0.5, 1, 1.5, 1000]})",
         {.valid = {"0.00001", "1e-5", "1.0e-05", "0.50", "1.0", "1e3"}, .masked = {"0.1", "1e5"}});
  const char* uint64 = R"({"type": "integer", "maximum": 18446744073709551615})";
  expect(uint64, {.valid = {"18446744073709551615"}});
  EXPECT_FALSE(
      compiler.compile(*parse(Syntax::json_schema, uint64)).is_complete("18446744073709551616"));
  const char* draft_4 =
      R"({"$schema": "http://json-schema.org/draft-04/schema#", "type": "integer"})";
  EXPECT_FALSE(compiler.compile(*parse(Syntax::json_schema, draft_4)).is_complete("1e3"));
}

TEST_F(SchemaValues, NullableAllowsNullWhateverStandsBesideIt) {
  expect(R"({"type": "integer", "nullable": true})", {.valid = {"null", "1"}, .masked = {"true"}});
  expect(R"({"type": "integer", "nullable": false})", {.masked = {"null"}});
  expect(R"({"enum": ["a"], "nullable": true})", {.valid = {"null", R"("a")"}});
  expect(R"({"items": {"$ref": "#/$defs/n", "nullable": true}, "$defs": {"n": {"const": 1}}})",
         {.valid = {"[null,1]"}, .masked = {"[2]"}});
  expect(R"({"allOf": [{"type": "integer", "nullable": true}, {"type": "number"}]})",
         {.masked = {"null"}});
  expect(R"({"oneOf": [{"const": 1, "nullable": true}, {"const": 2, "nullable": true}]})",
         {.valid = {"1"}, .masked = {"null"}});
}

// Most are the examples of RFC 3339, 3696, 3986 and 4291.
TEST_F(SchemaValues, FormatsAllowAllOfTheirStandard) {
  const std::string label(63, 'a');
  expect_format("email",
                {.valid = {"john.a.smith@example.com", "customer/department=shipping@x.com",
                           "O'Brien@Mail.A.B.C.D.Example.museum", R"("Fred \"B\""@x.com)",
                           "root@localhost", "a@[192.0.2.1]", "a@[IPv6:::1]"},
                 .masked = {"a", ".a@b.org", "a@b..org", "a@-b.org", "a b@c.org"},
                 .caught = {label + "aa@example.com"}});
  expect_format("uri",
                {.valid = {"http://localhost:8000/api", "ftp://ftp.is.co.za/rfc/rfc1808.txt",
                           "ldap://[2001:db8::7]/c=GB?objectClass?one", "file:///etc/hosts",
                           "mailto:John.Doe@example.com", "tel:+1-816-555-1212", "a:", "a:/",
                           "urn:oasis:names:docbook:xml:4.1.2", "a:/b//c", "a://",
                           "HTTPS://u:p@192.0.2.16:80/a%20b?q=%C3%A9#top/?"},
                 .masked = {"example.org", "/a", "http://a/%zz", "http://a/b#c#d", "a:b c"}});
  expect_format("uri-reference",
                {.valid = {"", "/", "../../g;x?y#s", "//g", "/a:b", "./a:b", "#s", "g:h"},
                 .masked = {"1:b", "a b", "\\"}});
  expect_format("hostname", {.valid = {"A.B.C.D.E.F.Example.COM.", "xn--4gbwdl.a-b-c", label},
                             .masked = {"", "a-", "a_b", "a..b"},
                             .caught = {label + "a", fmt::format("{0}.{0}.{0}.{0}", label)}});
  expect_format(
      "ipv6", {.valid = {"2001:DB8:0:0:8:800:200C:417A", "::", "1:2:3:4:5:6:7::", "::2:3:4:5:6:7:8",
                         "1:2:3:4:5::7", "::FFFF:129.144.52.38", "0:0:0:0:0:0:13.1.68.3", "1::8"},
               .masked = {"1::2::3", "1:2:3:4:5:6:7", "1:2:3:4::5:6:7:8", "::1.2.3.256"}});
  expect_format("date-time", {.valid = {"1985-04-12t23:20:50.123456789z", "1990-12-31T23:59:60Z",
                                        "0400-02-29T00:00:00-08:00", "0001-01-01T00:00:00Z"},
                              .masked = {"0100-02-29T00:00:00Z", "1990-12-31T22:59:60Z"}});
  expect_format("duration", {.valid = {"P12345Y100D", "PT1H30S", "PT0.5S", "-P1D", "PT1H100M"},
                             .masked = {"P1DT", "P1D2Y"}});
  expect_format("uuid", {.valid = {"00000000-0000-0000-0000-000000000000",
                                   "F81D4FAE-7DEC-11D0-C765-00A0C91E6BF6"},
                         .masked = {"f81d4fae7dec11d0a76500a0c91e6bf6"}});
  expect(R"({"format": "email", "maxLength": 20})",
         {.valid = {R"("maximilian@a.example")"}, .caught = {R"("maximilian@ab.example")"}});
}

TEST_F(SchemaValues, OtherKeysComeIfTheSchemaAsksForThem) {
  expect(R"({"properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
             "required": ["name"], "additionalProperties": true})",
         {.valid = {R"({"name":"Ann","city":"Lima"})", R"({"name":"Ann", "city":1, "":2})",
                    R"({"name":"Ann","ag":[],"age":3,"ages":{},"nam\u00e9":0})"},
          .masked = {R"({"city":1})", R"({"name":"Ann","age":"3"})", R"({"name":"A","name":"B"})"},
          .caught = {R"({"name":"Ann","city":1,"city":2})"}});
  expect(R"({"required": ["a\u0000b"], "additionalProperties": {"type": "null"}})",
         {.valid = {R"({"a\u0000b":null,"a":null})"},
          .masked = {R"({"a":null})", R"({"a\u0000b":null,"c":1})"}});
  expect(R"({"properties": {"a": {"const": 1}, "b": {}}, "additionalProperties": true})",
         {.valid = {"{}", R"({"x":0,"y":0,"a":1,"z":0,"b":2})", R"({"x":0})"},
          .masked = {R"({"x":0,"a":2})", R"({,"x":0})"}});
  const std::string name(2000, 'n');
  expect(fmt::format(R"({{"properties": {{"{}": false}}, "additionalProperties": true}})", name),
         {.valid = {R"({"n":1})"}, .caught = {fmt::format(R"({{"{}":1}})", name)}});
}

TEST_F(SchemaValues, EscapesSpellTheSameStrings) {
  expect(R"({"properties": {"größe": {"enum": ["a/b<", "🐈\n"]}}})",
         {.valid = {R"({"gr\u00f6\u00DFe":"a\/b\u003c"})", R"({"größe":"\ud83d\uDC08\u000a"})"},
          .masked = {R"({"größe":"\ud83d\udc09\n"})"}});
  expect(R"({"pattern": "^(?!.*é)[à-\\u0fff😀-🙏]+$", "maxLength": 2})",
         {.valid = {R"("\u00e0\u0FFF")", R"("\ud83d\ude00\ud83d\ude4f")"},
          .masked = {R"("\u00e9")", R"("\u00df")", R"("\u1000")", R"("\ud83d\ude50")",
                     R"("\u00e0\u00e0à")"}});
  expect(R"({"minLength": 3, "pattern": "^[^\\v]{,4}$"})",
         {.valid = {R"("\u0000\n\u0000")"}, .masked = {R"("a\u000bc")", R"("abcde")"}});
}

TEST_F(SchemaValues, TheValidatorReadsPatternsAsPythonDoes) {
  // Each has a pattern, a text in which Python's re.search finds it, and one in which it does not.
  for (const auto& [pattern, found, missed] :
       std::vector<std::array<const char*, 3>>{{"^b$", "b\n", "a\nb"},
                                               {R"(^\w\d\s$)", "é\u0663\u00a0", "\u0301\u0663 "},
                                               {R"(^[\W\d]+$)", "\u03011", "_"},
                                               {"^[a&&b[]+$", "a&[", "c"},
                                               {R"(^[]\b\xe9-\u00eb]$)", "ê", "b"},
                                               {"^a{2}?b{,1}{$", "aa{", "{"},
                                               {"^(?!a)(?P<name>.|é.)()*$", "éa", "a"}}) {
    const std::string schema = fmt::format(R"({{"pattern": {}}})", write_json_string(pattern));
    EXPECT_TRUE(passes(schema, write_json_string(found))) << pattern;
    EXPECT_FALSE(passes(schema, write_json_string(missed))) << pattern;
  }
}

TEST_F(SchemaValues, TheValidatorsTimeAndStackAreBounded) {
  const std::string letters(200'000, 'a');
  EXPECT_TRUE(passes(R"({"pattern": "^(a|b)*$"})", '"' + letters + '"'));
  EXPECT_TRUE(passes(R"({"pattern": "^(a+)+b|a*c|!$"})", '"' + letters + "!\""));
  // Finding no match here would take quadratic time, so the search gives up and trusts the masks.
  EXPECT_TRUE(passes(R"({"pattern": "a+b"})", '"' + letters + "!b\""));

  // Unless verdicts are remembered, the first branch doubles the work at each level.
  const char* nested = R"({"type": "array", "anyOf": [{"items": {"$ref": "#"}, "allOf": [false]},
                                                      {"items": {"$ref": "#"}}]})";
  const auto arrays = [](size_t depth) {
    return std::string(depth, '[') + std::string(depth, ']');
  };
  EXPECT_TRUE(passes(nested, arrays(40)));
  EXPECT_FALSE(passes(nested, arrays(100'000)));
  EXPECT_TRUE(passes("true", arrays(100'000)));
}

TEST_F(SchemaValues, ASearchThatGivesUpPassesNothingThatMasksDoNotEnforce) {
  const std::string letters(200'000, 'a');
  EXPECT_FALSE(passes(R"({"not": {"pattern": "a+b"}})", '"' + letters + "!ab\""));
  EXPECT_FALSE(passes(R"({"pattern": "a+b\\b"})", '"' + letters + "!b\""));
  for (const char* format : {"uri", "uri-reference", "email"}) {
    const auto schema = fmt::format(R"({{"oneOf": [{{"format": "{}"}}]}})", format);
    EXPECT_TRUE(passes(schema, format[0] == 'u' ? R"("a:b")" : R"("a@b")")) << format;
  }
}

TEST_F(SchemaValues, WhatIsTooCostlyToMaskIsLeftToTheValidator) {
  const auto listed = [](int count, const char* format) {
    std::vector<std::string> items;
    items.reserve(count);
    for (int i = 0; i < count; ++i) items.push_back(fmt::format(fmt::runtime(format), i, i + 1));
    return fmt::format("{}", fmt::join(items, ","));
  };
  expect(R"({"maxItems": 30000})", {.valid = {"[1]"}, .caught = {'[' + listed(30'001, "0") + ']'}});
  const auto url = [](size_t size) { return "\"http://" + std::string(size - 7, 'a') + '"'; };
  expect(R"({"pattern": "^https?://.+$", "maxLength": 1024})",
         {.valid = {url(1024)}, .masked = {R"("ftp://a")"}, .caught = {url(1025)}});
  // These would have 2^99 and 2^40 alternatives.
  expect(fmt::format(R"({{"properties": {{{}}}, "dependentRequired": {{{}}}}})",
                     listed(100, R"("k{}": true)"), listed(99, R"("k{}": ["k{}"])")),
         {.valid = {"{}", R"({"k98":0,"k99":0})"}, .caught = {R"({"k98":0})"}});
  expect(fmt::format(R"({{"allOf": [{}]}})",
                     listed(40, R"({{"anyOf": [{{"maximum": {}}}, {{"minimum": 99}}]}})")),
         {.valid = {"0", "99"}, .invalid = {"20"}});
}

TEST_F(SchemaValues, AlternativesOfAnUnanchoredPatternDoNotMultiply) {
  expect(R"({"pattern": "^dev|alpha|beta|gamma|delta|rc|RC|stable$"})",
         {.valid = {R"("dev1")", R"("a beta, rc")", R"("unstable")"},
          .masked = {R"("1dev")", R"("stable1")", R"("bet")"}});
}

TEST_F(SchemaValues, FaultsAreFoundAtAnyDepth) {
  for (const size_t depth : {1023, 1024, 1025, 2048, 5000}) {
    const auto inside = [&](const char* json) {
      return std::string(depth, '[') + json + std::string(depth, ']');
    };
    EXPECT_TRUE(passes("true", inside(R"({"]\"[\\":1,"b":{}},[])"))) << depth;
    for (const char* fault : {R"({"a":1,"a":2})", "[1e999]", "[", "]", "-[]", "[][]", "[}"}) {
      EXPECT_FALSE(passes("true", inside(fault))) << fault << " at " << depth;
    }
  }
}

TEST_F(SchemaValues, NulAndIntegersAboveInt64AreValuesLikeAnyOther) {
  expect(R"({"enum": ["a\u0000b", null]})",
         {.valid = {R"("a\u0000b")", "null"}, .masked = {R"("a")", R"("a\u0000c")"}});
  expect(R"({"propertyNames": {"pattern": "^a\\x00$"}})",
         {.valid = {R"({"a\u0000":1})"}, .masked = {R"({"a":1})"}});
  expect(R"({"type": "integer", "minimum": 1, "maximum": 1e19})",
         {.valid = {"9223372036854775808"}, .masked = {"18446744073709551615"}});
  expect(R"({"const": null})", {.valid = {"null"}, .masked = {"0"}});
}

}  // namespace
}  // namespace cria::grammar
