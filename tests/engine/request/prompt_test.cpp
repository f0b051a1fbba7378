// How a prompt gets its tokens, and how the text after it starts, with a tokenizer like Llama 2's.

#include "tests/engine/engine_test.h"
#include "tests/support/test_data.h"

namespace cria::testing {
namespace {

class PiecesModel : public ::testing::TestWithParam<std::pair<const char*, const char*>> {
 protected:
  static constexpr Token kBos = 1;

  Engine open() {
    const auto [fixture, name] = GetParam();
    ModelShape shape = tiny_shape();
    shape.vocab_size = 400;
    TinyModel model(shape);
    std::filesystem::remove(model.save() / "tokenizer.json");
    model.folder.write(name, read_file(test_data() / "tokenizer" / fixture));
    model.folder.write("chat_template.jinja",
                       "{% for m in messages %}{{ m.content }}:{% endfor %}");
    return Engine(model.folder.path(), {.device = "cpu", .max_context = 16});
  }

  std::vector<Token> prompt_of(const Request& request) {
    const Stream stream = engine.submit(request);
    return {stream.prompt().begin(), stream.prompt().end()};
  }

  std::vector<Token> bare(std::string_view text) const {
    return engine.tokenizer().tokenize(text, false);
  }

  static std::vector<Token> after_bos(std::vector<Token> tokens) {
    tokens.insert(tokens.begin(), kBos);
    return tokens;
  }

  Engine engine = open();
};

TEST_P(PiecesModel, AContinuationGetsNoSpaceThatItDoesNotHave) {
  const std::vector<Choice> choices =
      engine.generate({.prompt = "Hi", .continuations = {" the", "the", "\nthe"}}).choices;
  EXPECT_EQ(choices[0].tokens, bare("the"));
  EXPECT_EQ(choices[0].text, " the");
  EXPECT_EQ(choices[1].text, "the");
  EXPECT_EQ(choices[2].text, "\nthe");
}

TEST_P(PiecesModel, AContinuedMessageKeepsTheSpaceAfterIt) {
  Request request = greedy("", 1);
  request.messages = {{"assistant", "Hi"}};
  request.continue_final_message = true;
  request.allowed_token_ids = bare("the");
  EXPECT_EQ(engine.generate(request).choices[0].text, " the");
}

TEST_P(PiecesModel, ConstrainedBeamsReturnEachTextOnceWithItsBestTokens) {
  const auto search = [&](const char* regex) {
    return engine.generate({.prompt = "Hi", .n = 16, .num_beams = 16, .regex = regex}).choices;
  };
  const std::vector<Choice> choices = search("he|in");
  ASSERT_EQ(choices.size(), 2);
  EXPECT_NE(choices[0].text, choices[1].text);
  for (const Choice& choice : choices)
    EXPECT_EQ(search(choice.text.c_str())[0].tokens, choice.tokens);
}

TEST_P(PiecesModel, OnlyAChatsReplyDropsItsLeadingSpace) {
  Request plain = greedy("Hi:", 2);
  plain.allowed_token_ids = bare("the");
  ASSERT_EQ(plain.allowed_token_ids.size(), 1);
  Request reply = plain;
  reply.prompt = "";
  reply.messages = {{"user", "Hi"}};
  const auto text = [&](const Request& request) {
    return engine.generate(request).choices[0].text;
  };
  EXPECT_EQ(text(plain), " the the");
  EXPECT_EQ(text(reply), "the the");

  plain.drop_leading_space = true;
  reply.drop_leading_space = false;
  EXPECT_EQ(text(plain), "the the");
  EXPECT_EQ(text(reply), " the the");

  reply.drop_leading_space.reset();
  reply.regex = " the the";
  EXPECT_EQ(text(reply), " the the") << "the text is what the pattern matched";
}

TEST_P(PiecesModel, SpecialTokensAreAddedAsAsked) {
  const std::vector<Token> the = bare("the");
  EXPECT_EQ(prompt_of({.prompt = "the"}), after_bos(the));
  EXPECT_EQ(prompt_of({.prompt = "the", .add_special_tokens = false}), the);
  EXPECT_EQ(prompt_of({.prompt = "<s>", .add_special_tokens = false}), std::vector{kBos});
  EXPECT_EQ(prompt_of({.prompt = the, .add_special_tokens = true}), the);
  const std::vector<Message> chat = {{"user", "the"}};
  EXPECT_EQ(prompt_of({.messages = chat}), bare("the:"));
  EXPECT_EQ(prompt_of({.messages = chat, .add_special_tokens = true}), after_bos(bare("the:")));
}

TEST_P(PiecesModel, TruncationKeepsBos) {
  std::string text = "walk";
  for (int i = 0; i < 20; ++i) text += " the";
  text += " llama";
  Request request{.prompt = text, .max_tokens = 12, .truncate_prompt_tokens = 3};
  EXPECT_EQ(prompt_of(request), after_bos(bare("the llama")));
  request.truncation_side = TruncationSide::right;
  EXPECT_EQ(prompt_of(request), after_bos(bare("walk the")));
  request.truncate_prompt_tokens = -1;
  EXPECT_EQ(prompt_of(request), after_bos(bare("walk the the")));
  EXPECT_THAT(prompt_of({.prompt = std::vector{5, 6, 7}, .truncate_prompt_tokens = 2}),
              ::testing::ElementsAre(6, 7));
  request.max_tokens = 16;
  EXPECT_THAT([&] { prompt_of(request); }, fails_with(ErrorCode::invalid_request, "no room"));
}

TEST_P(PiecesModel, SpecialTokensCanBeSpelt) {
  const Tokenizer& tokenizer = engine.tokenizer();
  EXPECT_EQ(tokenizer.token_spelling(kBos), "<s>");
  EXPECT_EQ(tokenizer.token_spelling(bare("the")[0]), " the");
  EXPECT_EQ(tokenizer.detokenize(after_bos(bare("the"))), "the");
  EXPECT_EQ(tokenizer.detokenize(after_bos(bare("the")), false), "<s> the");
}

INSTANTIATE_TEST_SUITE_P(, PiecesModel,
                         ::testing::Values(std::pair("llama.model", "tokenizer.model"),
                                           std::pair("metaspace.json", "tokenizer.json")),
                         [](const auto& test) { return test.index == 0 ? "Model" : "Json"; });

}  // namespace
}  // namespace cria::testing
