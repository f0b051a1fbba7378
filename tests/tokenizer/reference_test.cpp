#include <gmock/gmock.h>

#include "tests/tokenizer/fixtures.h"
#include "tokenizer/stream_decoder.h"

namespace cria::tokenizer {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

class TokenizerReference : public ::testing::TestWithParam<std::string> {};

TEST_P(TokenizerReference, EncodesAndDecodesAlike) {
  const auto tokenizer = load_reference(GetParam());
  const auto cases = reference_cases(GetParam());
  ASSERT_FALSE(cases.empty());
  for (const ReferenceCase& expected : cases) {
    SCOPED_TRACE(expected.text.value_or(::testing::PrintToString(expected.ids)));
    EXPECT_EQ(decode(*tokenizer, expected.ids), expected.decoded);
    if (!expected.text) continue;
    EXPECT_EQ(tokenizer->encode(*expected.text, true), expected.ids);
    EXPECT_EQ(tokenizer->encode(*expected.text, false), expected.bare_ids);
  }
}

INSTANTIATE_TEST_SUITE_P(, TokenizerReference, ::testing::ValuesIn(reference_names()),
                         [](const auto& test) { return test.param; });

TEST(Tokenizer, NamesTheFirstByteThatIsNotUtf8) {
  for (const char* name : {"Gpt2", "Llama2"}) {
    const auto tokenizer = load_reference(name);
    for (const char* bad : {"\x80", "\xC0\xAF", "\xE2\x82", "\xED\xA0\x80", "\xF4\x90\x80\x80"}) {
      EXPECT_THAT([&] { return tokenizer->encode(std::string("aé") + bad, true); },
                  ThrowsMessage<Error>(HasSubstr("at byte 3")));
    }
  }
}

TEST(Tokenizer, HasNoBytesForIdsThatItLacks) {
  const auto gapped = load_file("tokenizer.json", patched_json(R"({"model":{"vocab":{"Ω":900}}})"));
  EXPECT_EQ(gapped->size(), 901);
  EXPECT_EQ(gapped->bytes(900), "Ω");
  EXPECT_TRUE(gapped->contains(0)) << "a special token has no bytes, but exists";

  const auto pieces = load_reference("Llama2");
  EXPECT_EQ(pieces->size(), 400);
  for (const int32_t id : {-1, 899, 901, INT32_MAX}) {
    EXPECT_FALSE(gapped->contains(id) || pieces->contains(id)) << id;
    EXPECT_EQ(decode(*gapped, Ids{id}) + decode(*pieces, Ids{id}), "") << id;
  }
}

std::vector<std::string> stream(const Tokenizer& tokenizer, const Ids& context, const Ids& ids) {
  StreamDecoder decoder(tokenizer, context);
  std::vector<std::string> pieces;
  for (const int32_t id : ids) decoder.push(id, pieces.emplace_back());
  decoder.finish(pieces.emplace_back());
  return pieces;
}

TEST(StreamDecoder, KeepsTheLeadingSpaceOnlyAfterText) {
  const auto tokenizer = load_reference("Llama2");
  const Ids the = tokenizer->encode("the", false);
  const Ids bos = tokenizer->encode("", true);
  EXPECT_THAT(stream(*tokenizer, {}, the), ElementsAre("the", ""));
  EXPECT_THAT(stream(*tokenizer, bos, the), ElementsAre("the", ""));
  EXPECT_THAT(stream(*tokenizer, tokenizer->encode("up", true), the), ElementsAre(" the", ""));
}

TEST(StreamDecoder, HoldsBytesOnlyWhileTheyCanBecomeACharacter) {
  const auto tokenizer = load_file("tokenizer.json", patched_json(R"({"model":{"merges":[]}})"));
  const Ids euro = tokenizer->encode("€", false);
  const int32_t a = tokenizer->encode("a", false).at(0);
  ASSERT_EQ(euro.size(), 3);
  EXPECT_THAT(stream(*tokenizer, {}, euro), ElementsAre("", "", "€", ""));
  EXPECT_THAT(stream(*tokenizer, {}, {euro[0], a}), ElementsAre("", "\uFFFDa", ""));
  EXPECT_THAT(stream(*tokenizer, {}, {euro[1], euro[0]}), ElementsAre("\uFFFD", "", "\uFFFD"));
}

}  // namespace
}  // namespace cria::tokenizer
