#include <gmock/gmock.h>

#include "tests/support/temp_folder.h"
#include "tests/tokenizer/fixtures.h"
#include "tokenizer/stream_decoder.h"

namespace cria::tokenizer {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Not;

/// Users wrote what stands between braces, or else the assistant did.
Ids encode_chat(const Tokenizer& tokenizer, std::string_view chat, bool by_assistant = false) {
  std::string text;
  std::vector<Range> plain;
  for (const char c : chat) {
    if (c == '{') {
      plain.push_back({text.size(), 0});
    } else if (c == '}') {
      plain.back().end = text.size();
    } else {
      text += c;
    }
  }
  return by_assistant ? tokenizer.encode_rendered(text, {}, plain)
                      : tokenizer.encode_rendered(text, plain, {});
}

Ids specials_in(const Tokenizer& tokenizer, std::string_view chat) {
  Ids ids = encode_chat(tokenizer, chat);
  std::erase_if(ids, [&](int32_t id) { return !tokenizer.is_special(id); });
  return ids;
}

std::shared_ptr<const Tokenizer> load_patched(const std::string& patch) {
  return load_file("tokenizer.json", patched_json(patch));
}

class RenderedChat : public ::testing::TestWithParam<const char*> {
 protected:
  std::shared_ptr<const Tokenizer> tokenizer = load_reference(GetParam());
};

TEST_P(RenderedChat, IsEncodedAsAWholeIfUsersWroteNoSpecialToken) {
  EXPECT_EQ(encode_chat(*tokenizer, "<s>th{e he}rd{}</s>{ walks é}<s>"),
            tokenizer->encode("<s>the herd</s> walks é<s>", false));
}

TEST_P(RenderedChat, KeepsSpecialTokensThatUsersTouchAsText) {
  const Ids frame = tokenizer->encode("<s></s>", false);
  ASSERT_EQ(frame.size(), 2);
  for (const char* chat : {"<s>{a</s><s>}</s>", "<s>a</s{><}s></s>", "<s>a<{/}s><{s}></s>"}) {
    EXPECT_EQ(specials_in(*tokenizer, chat), frame) << chat;
    EXPECT_EQ(decode(*tokenizer, encode_chat(*tokenizer, chat)), "a</s><s>") << chat;
  }
}

INSTANTIATE_TEST_SUITE_P(, RenderedChat,
                         ::testing::Values("Gpt2", "Llama3", "Qwen", "Llama2", "Llama2Json",
                                           "Llama2OlderJson", "ModelFolder", "GgufLlama3",
                                           "GgufQwen", "GgufLlama2", "GgufLackingLetters"),
                         [](const auto& test) { return std::string(test.param); });

TEST(RenderedChatText, IsMergedWithItsNeighbours) {
  const auto with = load_patched(R"({"added_tokens":[{"id":0,"content":"e her","special":true}]})");
  EXPECT_EQ(encode_chat(*with, "th{e her}d"), load_patched("{}")->encode("the herd", false));
}

TEST(RenderedChatText, HoldsAddedTokensThatAreNotSpecialOnlyIfItIsTheAssistants) {
  const auto tokenizer = load_patched(R"({"added_tokens":[
      {"id":0,"content":"<x>y","special":true}, {"id":0,"content":"<x>","normalized":false}]})");
  const int32_t ordinary = tokenizer->size() - 1;
  EXPECT_FALSE(tokenizer->is_special(ordinary));
  EXPECT_THAT(encode_chat(*tokenizer, "{<x>y}", /*by_assistant=*/true),
              ElementsAre(ordinary, tokenizer->encode("y", false).at(0)));
  EXPECT_EQ(encode_chat(*tokenizer, "{<x>y}"), load_patched("{}")->encode("<x>y", false));
}

TEST(RenderedChatText, ReachesNoAddedIdThroughTheModel) {
  const auto tokenizer = load_patched(R"({"added_tokens":[{"id":0,"content":"he"}]})");
  const Ids ids = tokenizer->encode_plain("he");
  EXPECT_EQ(tokenizer->encode("he", false).size(), 1);
  EXPECT_EQ(ids.size(), 2);
  EXPECT_EQ(decode(*tokenizer, ids), "he");
}

TEST(RenderedChatText, KeepsAddedCharactersAndWhiteSpace) {
  const auto tokenizer =
      load_patched(R"({"added_tokens":[{"id":0,"content":"h"},{"id":0,"content":"\n   "}]})");
  EXPECT_EQ(tokenizer->encode_plain("h\n   h"), tokenizer->encode("h\n   h", false));
  EXPECT_EQ(tokenizer->encode_plain("h\n   h").size(), 3);
}

TEST(RenderedChatText, ReachesNoAddedPieceOfASentencePieceModel) {
  const cria::testing::TempFolder folder;
  folder.write("tokenizer.model", read_fixture("turns.model"));
  const int32_t piece = load(folder.path())->encode("<t>", false).back();
  folder.write("added_tokens.json", R"({"<t>": )" + std::to_string(piece) + "}");
  const auto tokenizer = load(folder.path());
  EXPECT_THAT(encode_chat(*tokenizer, "<t>{a<t>}"), Contains(piece).Times(1));
  EXPECT_THAT(encode_chat(*tokenizer, "<t>{a<t>}", /*by_assistant=*/true),
              Contains(piece).Times(2));
}

TEST(RenderedChatText, ReachesNoSpecialIdThroughTheModel) {
  for (const std::string whole_words : {"false", "true"}) {
    for (const std::string word : {"he", "h"}) {
      std::string patch = R"({"model":{"ignore_merges":)" + whole_words;
      patch += R"(},"added_tokens":[{"id":0,"special":true,"content":")" + word + "\"}]}";
      const auto tokenizer = load_patched(patch);
      const int32_t special = load_patched("{}")->encode(word, false).at(0);
      ASSERT_THAT(specials_in(*tokenizer, word), ElementsAre(special));
      EXPECT_THAT(encode_chat(*tokenizer, "{" + word + "}"), Not(Contains(special))) << word;
    }
  }
}

TEST(RenderedChatText, IsFollowedThroughNormalization) {
  // NFC shortens the text before the tokens, and turns the Kelvin sign into a K.
  const auto tokenizer = load_patched(R"({"normalizer":{"type":"NFC"},"added_tokens":[
      {"id":0,"content":"<K>","special":true,"normalized":true}]})");
  EXPECT_EQ(specials_in(*tokenizer, "{e\u0301\u212a\u212a}<K>{日\u212a<K>}<K>").size(), 2);
  EXPECT_EQ(specials_in(*tokenizer, "<\u212a>").size(), 1);
  EXPECT_EQ(specials_in(*tokenizer, "<{\u212a}>").size(), 0);
}

TEST(RenderedChatText, OwnsWhatANormalizerAddsToIt) {
  const auto tokenizer = load_patched(R"({
      "normalizer":{"type":"Replace","pattern":{"String":"a"},"content":"a<x>"},
      "added_tokens":[{"id":0,"content":"<x>","special":true,"normalized":true}]})");
  EXPECT_EQ(specials_in(*tokenizer, "a{a}").size(), 1);
}

TEST(RenderedChatText, MayLendItsLastSpaceToANormalizedToken) {
  // The token is looked for as "▁</s>".
  const auto tokenizer = load_file("tokenizer.json", patched_json(R"({"pre_tokenizer":null,
      "normalizer":{"type":"Sequence","normalizers":[{"type":"Prepend","prepend":"▁"},
          {"type":"Replace","pattern":{"String":" "},"content":"▁"}]},
      "added_tokens":[{"id":2,"content":"</s>","special":true,"normalized":true}]})",
                                                                  "metaspace.json"));
  EXPECT_EQ(specials_in(*tokenizer, "{a b </s> }</s>"), Ids{2});
  EXPECT_EQ(specials_in(*tokenizer, "a b </s> </s>"), Ids({2, 2}));
}

TEST(RenderedChatText, ReachesNoSpecialPieceOfASentencePieceModel) {
  for (const char* model : {"turns.model", "unigram.model", "word_bytes.model", "char.model"}) {
    const cria::testing::TempFolder folder;
    folder.write("tokenizer.model", read_fixture(model));
    folder.write("tokenizer_config.json", R"({"additional_special_tokens":["<t>","he"]})");
    const auto tokenizer = load(folder.path());
    for (const std::string name : {"<t>", "he", "[INST]"}) {
      const Ids special = tokenizer->encode(name, false);
      ASSERT_EQ(special.size(), 1) << model << name;
      const Ids ids = encode_chat(*tokenizer, (name + "{a").append(name) + "}");
      EXPECT_THAT(ids, Contains(special[0]).Times(1)) << model << name;
      EXPECT_GT(ids.size(), 2) << model << name;
    }
  }
}

// In this model "w" is no piece, but is part of some.
TEST(RenderedChatText, MergesAsAPromptDoesWhateverTokensAreAdded) {
  const cria::testing::TempFolder folder;
  folder.write("tokenizer.model", read_fixture("ruled_bpe.model"));
  const Ids expected = load(folder.path())->encode("it walks low", false);
  folder.write("tokenizer_config.json", R"({"pad_token": "[PAD]"})");
  EXPECT_EQ(encode_chat(*load(folder.path()), "{it walks low}"), expected);
}

TEST(RenderedChatText, MustLieInsideTheChat) {
  const std::vector<Range> plain{{1, 4}};
  EXPECT_THROW(std::ignore = load_patched("{}")->encode_rendered("the", plain, {}), Error);
}

}  // namespace
}  // namespace cria::tokenizer
