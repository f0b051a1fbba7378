#include "engine/base/json.h"

#include <boost/json/value.hpp>
#include <gmock/gmock.h>

#include <cstdlib>
#include <limits>
#include <random>

#include "engine/base/json_writer.h"
#include "tests/support/temp_folder.h"

namespace cria {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

JsonDocument parse(std::string_view text) { return {text, ErrorCode::invalid_request}; }

std::string rewritten(std::string_view text) {
  const JsonDocument document = parse(text);
  return document.root().text();
}

template <class Call>
Error error_of(const Call& call) {
  try {
    static_cast<void>(call());
  } catch (const Error& error) {
    return error;
  }
  return {ErrorCode::internal, "nothing was thrown"};
}

std::string refusal(std::string_view text) {
  return error_of([&] { return parse(text); }).what();
}

TEST(Json, ReadsEveryDecimalAsStrtodDoes) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): the test should repeat
  for (int i = 0; i < 20000; ++i) {
    const std::string text = (i % 2 == 0 ? "-" : "") + std::to_string(random() % 1000) + "." +
                             std::to_string(random() >> (random() % 64)) + "e" +
                             std::to_string(static_cast<int>(random() % 600) - 300);
    const JsonDocument document = parse(text);
    ASSERT_EQ(document.root().as<double>(), std::strtod(text.c_str(), nullptr)) << text;
  }
}

TEST(Json, KeepsOrderAndLongNumbers) {
  EXPECT_EQ(rewritten(R"( {"b": [1, -2.50, 1e-5, 3.0, "[\u00e9\n"], "a": {}, "c": [[], null]} )"),
            R"({"b":[1,-2.5,1e-05,3.0,"[é\n"],"a":{},"c":[[],null]})");
  for (const char* text : {"[18446744073709551615,-9223372036854775808,0.1]",
                           "[123456789012345678901234567890,{\"a\":-18446744073709551617}]",
                           "[0.12345678901234567890123,1e-999]"}) {
    EXPECT_EQ(rewritten(text), text);
  }
}

TEST(Json, RefusesWhatIsNotOneBoundedDocument) {
  EXPECT_THAT(refusal(""), HasSubstr("ends early"));
  EXPECT_THAT(refusal(R"({"a": [1)"), HasSubstr("ends early"));
  EXPECT_THAT(refusal("{} x"), HasSubstr("at byte 3"));
  EXPECT_THAT(refusal("\"\xFF\""), HasSubstr("invalid JSON"));
  EXPECT_THAT(refusal("[1e999]"), HasSubstr("out of range"));
  EXPECT_THAT(refusal("[NaN]"), HasSubstr("at byte 1"));
  EXPECT_THAT(refusal(std::string_view("{\0}\0", 4)), HasSubstr("UTF-16"));
  EXPECT_THAT(refusal(R"({"a": 1, "b": {"a": 2}, "\u0061": 3})"),
              HasSubstr("\"a\" is given twice"));
  EXPECT_NO_THROW(parse(std::string(kMaxJsonDepth, '[') + std::string(kMaxJsonDepth, ']')));
  EXPECT_THAT(refusal(std::string(kMaxJsonDepth + 1, '[')), HasSubstr("deeper than 64"));
  std::string zeros = "[";
  for (size_t i = 0; i <= kMaxJsonValues; ++i) zeros += "0,";
  EXPECT_THAT(refusal(zeros), HasSubstr("more than 8388608 values"));
}

TEST(Json, AFailureCarriesThePathAsItsParameter) {
  const JsonDocument document =
      parse(R"({"turns": [{}, {"a b": [1, "x"]}], "n": 64.0, "k": null})");
  const JsonView root = document.root();
  EXPECT_EQ(root.require<int>("n"), 64);
  EXPECT_THAT(root.require<std::vector<int>>("n"), ElementsAre(64));
  EXPECT_EQ(root.find<int>("k"), std::nullopt);

  const JsonView turn = root.at("turns").items()[1];
  const Error wrong = error_of([&] { return turn.require<std::vector<int>>("a b"); });
  EXPECT_STREQ(wrong.what(), R"(turns[1]["a b"][1] must be a 32-bit whole number, got "x")");
  EXPECT_EQ(wrong.parameter(), R"(turns[1]["a b"][1])");
  const Error missing = error_of([&] { return turn.at("role"); });
  EXPECT_STREQ(missing.what(), "turns[1].role is missing");
  EXPECT_EQ(missing.parameter(), "turns[1].role");
}

TEST(Json, ReadsAFileAsPythonDoes) {
  const testing::TempFolder folder;
  folder.write("a.json", "\xEF\xBB\xBF{\"x\": 1e400000000, \"y\": 2}");
  EXPECT_EQ(error_of([&] { return JsonDocument::read(folder.path() / "a.json"); }).code(),
            ErrorCode::invalid_checkpoint);
  folder.write("a.json",
               "\xEF\xBB\xBF"
               R"({"x": 100000000000000000000, "y": "Infinity",)"
               "\r\n"
               R"("z": -Infinity, "x": 200000000000000000000})");
  const JsonDocument document = JsonDocument::read(folder.path() / "a.json");
  EXPECT_EQ(document.root().text(), R"({"x":200000000000000000000,"y":"Infinity","z":-1e+308})");
  const Error error = error_of([&] { return document.root().require<bool>("y"); });
  EXPECT_THAT(error.what(), HasSubstr("a.json: y must be true or false"));
  EXPECT_EQ(error.parameter(), "");

  const JsonDocument odd = JsonDocument::of_file(R"({"\"NaN": [NaN,Infinity], "eps": NaN})");
  EXPECT_EQ(odd.root().text(), R"({"\"NaN":["NaN",1e+308],"eps":"NaN"})");
  EXPECT_THAT(error_of([&] { return odd.root().require<double>("eps"); }).what(),
              HasSubstr("eps must be a number, got \"NaN\""));
}

TEST(Json, WritesWhatAnyReaderTakes) {
  const boost::json::value value = {{"text", "a\xFF\x01"},
                                    {"logprob", with_float_digits(-0.1F)},
                                    {"never", -std::numeric_limits<double>::infinity()}};
  EXPECT_EQ(write_json(value), "{\"text\":\"a\uFFFD\\u0001\",\"logprob\":-0.1,\"never\":null}");
}

}  // namespace
}  // namespace cria
