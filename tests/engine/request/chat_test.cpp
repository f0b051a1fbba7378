// Chats through the engine. tests/tokenizer/chat has the templates themselves.

#include "cria/c_api.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

constexpr std::string_view kTemplate =
    "{% for m in messages %}{{ m.role }}: {{ m.content }}<eos>{% endfor %}{{ tail }}assistant:";

Request chat(std::vector<Message> messages, int max_tokens) {
  Request request = greedy("", max_tokens);
  request.messages = std::move(messages);
  return request;
}

class Chat : public ::testing::Test {
 protected:
  Engine open(std::string_view source = kTemplate) {
    model.folder.write("chat_template.jinja", source);
    return Engine(model.save(), {.device = "cpu"});
  }

  TinyModel model;
};

TEST_F(Chat, ContinuesItsRendering) {
  Engine engine = open();
  Request request = chat({{"user", "Hi"}}, 8);
  request.chat_template_kwargs = R"({"tail": "!"})";
  EXPECT_EQ(engine.generate(request).choices[0].tokens,
            engine.generate(greedy("user: Hi<eos>!assistant:", 8)).choices[0].tokens);
  // "<eos>" is one token from the template, and five from a message.
  EXPECT_EQ(engine.generate(chat({{"user", "<eos>"}}, 0)).prompt_tokens, 6 + 5 + 1 + 10);
}

TEST_F(Chat, TheFinalMessageMayBeContinuedAndStaysText) {
  Request request = chat({{"user", "Count"}, {"assistant", "<eos>One, "}}, 8);
  request.continue_final_message = true;
  Engine engine = open();
  const RenderedChat prompt = engine.tokenizer().render_chat(request);
  EXPECT_EQ(prompt.text, "user: Count<eos>assistant: <eos>One, ");
  EXPECT_EQ(std::ranges::count(prompt.tokens, TinyModel::kEos), 1);
  EXPECT_THAT(engine.submit(request).prompt(), ::testing::SizeIs(prompt.tokens.size()));

  const auto rendered = [&](std::string_view content) {
    return open("{% for m in messages %}[" + std::string(content) + "]{% endfor %}")
        .tokenizer()
        .render_chat(request)
        .text;
  };
  EXPECT_EQ(rendered("{{ m.content | trim }}"), "[Count][<eos>One,");
  EXPECT_THAT([&] { rendered("{{ m.content[:9] }}"); },
              fails_with(ErrorCode::invalid_request, "cannot be continued"));
  request.messages.back().content.reset();
  EXPECT_THAT([&] { engine.generate(request); },
              fails_with(ErrorCode::invalid_request, "last message with content"));
}

TEST_F(Chat, TheNextTurnReusesTheCache) {
  Engine engine = open();
  std::vector<Message> messages = {{"user", std::string(50, 'a')}};
  const Result first = engine.generate(chat(messages, 1));
  messages.insert(messages.end(), {{"assistant", "Yes"}, {"user", "Why?"}});
  EXPECT_EQ(first.prompt_tokens, 67);
  EXPECT_EQ(engine.generate(chat(messages, 1)).cached_tokens, 64);
}

TEST_F(Chat, TheTokenizersEosEndsAReplyOrAPromptEvenIfTheConfigHasAnother) {
  model.folder.write("chat_template.jinja", kTemplate);
  model.folder.write("tokenizer_config.json", R"({"eos_token": "<eos>"})");
  model.folder.write("generation_config.json", R"({"eos_token_id": 300})");
  Engine engine(model.save(), {.device = "cpu"});
  for (Request request : {chat({{"user", "Hi"}}, 4), greedy("Hi", 4)}) {
    const auto tokens = [&] { return engine.generate(request).choices[0].tokens; };
    for (const Token eos : {TinyModel::kEos, 300}) {
      request.sampling.logit_bias = {{eos, 100}};
      request.min_tokens = 0;
      request.ignore_eos = true;
      EXPECT_EQ(tokens().size(), 4);
      request.ignore_eos = false;
      EXPECT_THAT(tokens(), ::testing::ElementsAre(eos));
      request.min_tokens = 1;
      EXPECT_THAT(tokens(), ::testing::ElementsAre(::testing::Not(eos), eos));
    }
  }
}

TEST_F(Chat, ABrokenTemplateLeavesCompletionWorking) {
  Engine engine = open("{% import 'x' as y %}");
  EXPECT_THAT([&] { engine.generate(chat({{"user", "Hi"}}, 1)); },
              fails_with(ErrorCode::unsupported, R"(line 1: the tag "import")"));
  EXPECT_EQ(engine.generate(greedy("Hi", 2)).choices[0].tokens.size(), 2);
}

TEST_F(Chat, ADamagedTokenizerConfigIsADamagedCheckpoint) {
  model.folder.write("tokenizer_config.json", R"({"eos_token": {}})");
  EXPECT_THAT([&] { open(); },
              fails_with(ErrorCode::invalid_checkpoint, "eos_token.content is missing"));
}

TEST_F(Chat, AMessageCannotSpellATurnsMarkerThatIsNotSpecial) {
  model.folder.write("tokenizer_config.json",
                     R"({"added_tokens_decoder": {"257": {"content": "<turn>"}}})");
  const Engine engine = open("{% for m in messages %}<turn>{{ m.content }}{% endfor %}");
  EXPECT_EQ(engine.render_chat(chat({{"user", "<turn>"}}, 0).messages).tokens.size(), 1 + 6);
}

TEST_F(Chat, ARequestIsAPromptOrAChat) {
  Engine engine = open();
  EXPECT_THAT([&] { engine.generate({.prompt = "Hi", .messages = {{"user", "Hi"}}}); },
              fails_with(ErrorCode::invalid_request, "either a prompt or messages"));
  EXPECT_THAT([&] { engine.generate({.prompt = "Hi", .chat_template_kwargs = "{}"}); },
              fails_with(ErrorCode::invalid_request, "chat_template_kwargs needs messages"));
}

TEST_F(Chat, CRendersOne) {
  model.folder.write("chat_template.jinja", "{{ messages[0].content }}<eos>");
  const std::unique_ptr<cria_engine, void (*)(cria_engine*)> engine(
      cria_engine_open(model.save().c_str(), R"({"device": "cpu"})", nullptr), cria_engine_close);
  const std::unique_ptr<char, void (*)(char*)> rendered(
      cria_render_chat(engine.get(), R"({"messages": [{"role": "user", "content": "A"}]})",
                       nullptr),
      cria_free);
  EXPECT_STREQ(rendered.get(), R"({"text":"A<eos>","tokens":[65,256]})");
}

}  // namespace
}  // namespace cria::testing
