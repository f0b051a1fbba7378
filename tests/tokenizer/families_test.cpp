// What Gemma and Mistral need besides their ids, which reference_test.cpp compares.

#include <gmock/gmock.h>

#include "tests/support/errors.h"
#include "tests/support/gguf_editor.h"
#include "tests/support/temp_folder.h"
#include "tests/tokenizer/fixtures.h"
#include "tokenizer/chat/chat_template.h"
#include "tokenizer/folder.h"
#include "tokenizer/gguf.h"

namespace cria::tokenizer {
namespace {

using testing::fails_with;
using ::testing::IsSupersetOf;

std::vector<std::string> stop_names(const std::string& fixture) {
  const GgufFile file(CRIA_TEST_DATA "/tokenizer/gguf/" + fixture + ".gguf");
  const TextModel text = read_text_model(file);
  std::vector<std::string> names;
  for (const int32_t id : read_stop_tokens(file)) names.emplace_back(text.tokenizer->spelling(id));
  return names;
}

Ids from_user(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode_rendered(text, std::vector<Range>{{0, text.size()}}, {});
}

std::string empty_chat(const testing::TempFolder& folder) {
  const TextModel text = read_text_model(folder.path());
  chat::Dict message;
  message.set("role", chat::Text("user"));
  message.set("content", chat::Text(""));
  return text.chat_template->render({message}, {}, *text.tokenizer, chat::Budget()).text;
}

TEST(GemmaTokenizer, StopsAtTheEndOfATurnAndNotAtHtml) {
  EXPECT_THAT(stop_names("gemma3"), IsSupersetOf({"<eos>", "<end_of_turn>"}));
  EXPECT_THAT(stop_names("gemma3"), ::testing::Not(::testing::Contains("</s>")));
  EXPECT_THAT(stop_names("gemma4"), IsSupersetOf({"<turn|>", "<|tool_response>"}));
}

TEST(GemmaTokenizer, UsersMayWriteItsHtmlAndWhiteSpaceButNoTurn) {
  constexpr std::string_view kPage = "<b>the</b>\n\n    <s>herd</s>";
  for (const char* name : {"Gemma3", "GgufGemma3"}) {
    const auto tokenizer = load_reference(name);
    EXPECT_EQ(from_user(*tokenizer, kPage), tokenizer->encode(kPage, false)) << name;
    EXPECT_GT(from_user(*tokenizer, "<start_of_turn>").size(), 1) << name;
  }
}

TEST(GemmaTokenizer, OnlyTheTagsOfAWholeSetOfHtmlAreOrdinary) {
  const auto is_one_token = [](const std::string& other, std::string_view tag) {
    const std::string patch = R"({"added_tokens":[{"id":0,"content":"<code>"},)"
                              R"({"id":0,"content":"<call>"},{"id":0,"content":")" +
                              other + "\"}]}";
    return from_user(*load_file("tokenizer.json", patched_json(patch)), tag).size() == 1;
  };
  EXPECT_TRUE(is_one_token("<blockquote>", "<code>"));
  EXPECT_FALSE(is_one_token("<blockquote>", "<call>"));
  EXPECT_FALSE(is_one_token("<img>", "<code>"));
}

TEST(GemmaTokenizer, RefusesASpaceBeforeTheTextOfGemma4) {
  testing::GgufEditor keys(CRIA_TEST_DATA "/tokenizer/gguf/gemma4.gguf");
  keys.set("tokenizer.ggml.add_space_prefix", true);
  EXPECT_THAT([&] { return read_text_model(keys.open()); },
              fails_with(ErrorCode::unsupported, "add_space_prefix"));
}

TEST(MistralFolder, TheProcessorsTemplateServesIfThereIsNoOther) {
  const testing::TempFolder folder;
  folder.write("tekken.json", read_fixture("tekken.json"));
  folder.write("chat_template.json", R"({"chat_template": "{{ bos_token }}a{{ eos_token }}"})");
  EXPECT_EQ(empty_chat(folder), "<s>a</s>");
  folder.write("chat_template.json", "{}");
  EXPECT_THAT([&] { return empty_chat(folder); },
              ::testing::ThrowsMessage<Error>(::testing::StartsWith("chat_template.json")));
  EXPECT_NO_THROW(load(folder.path()));
  folder.write("tokenizer_config.json", R"({"chat_template": "b"})");
  EXPECT_EQ(empty_chat(folder), "b");
}

}  // namespace
}  // namespace cria::tokenizer
