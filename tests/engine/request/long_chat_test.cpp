#include <fmt/format.h>

#include "tests/engine/engine_test.h"
#include "tests/support/random.h"

namespace cria::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::StartsWith;

class LongChats : public ::testing::Test {
 protected:
  Engine open(int context) {
    model.save();
    model.patch("config.json", R"({"max_position_embeddings": 4096})");
    return Engine(model.folder.path(),
                  {.device = "cpu",
                   .max_context = context,
                   .threads = 1,
                   .chat_template = "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}"
                                    "{% for c in m.tool_calls %}{{ c.function.name }}{% endfor %}"
                                    "<eos>{% endfor %}a:"});
  }

  static std::string prompt_of(Engine& engine, const Request& request) {
    const Stream stream = engine.submit(request);
    return engine.tokenizer().detokenize(stream.prompt(), /*skip_special_tokens=*/false);
  }

  TinyModel model;
  Request request{
      .max_tokens = 20, .messages = {{"system", "Be brief."}}, .truncate_messages = true};
};

TEST_F(LongChats, MostOfEachPromptComesFromTheCache) {
  request.ignore_eos = true;
  request.allowed_token_ids = {'x', 'y', 'z'};
  request.sampling.seed = 1;
  for (const int context : {512, 2048}) {
    Engine engine = open(context);
    Random random(context);
    request.messages.resize(1);
    int prompt_tokens = 0;
    int cached_tokens = 0;
    for (int turn = 0; turn < context / 12; ++turn) {
      request.messages.push_back({"user", fmt::format("{:{}}", turn, random.between(10, 50))});
      const Result result = engine.generate(request);
      ASSERT_EQ(result.choices[0].tokens.size(), 20);
      request.messages.push_back(result.choices[0].message());
      if (result.dropped_messages == 0) continue;
      EXPECT_EQ(result.dropped_messages % 2, 0);
      prompt_tokens += result.prompt_tokens;
      cached_tokens += result.cached_tokens;
    }
    EXPECT_GT(cached_tokens, 0.7 * prompt_tokens) << context;
  }
}

TEST_F(LongChats, WhatIsKeptIsTheSystemPromptAndTheLatestExchanges) {
  Engine engine = open(200);
  request.max_tokens = 1;
  for (int turn = 0; turn < 40; ++turn) {
    request.messages.push_back({"user", fmt::format("Question {}", turn)});
    Request expected = request;
    const int dropped = engine.generate(request).dropped_messages;
    expected.messages.erase(expected.messages.begin() + 1, expected.messages.begin() + 1 + dropped);
    expected.truncate_messages = false;
    EXPECT_EQ(prompt_of(engine, request), prompt_of(engine, expected));
    EXPECT_EQ(dropped > 0, engine.render_chat(request.messages).tokens.size() >= 200);
    request.messages.push_back({"assistant", "So."});
  }
  request.messages.push_back({"user", std::string(200, 'a')});
  EXPECT_THAT([&] { engine.generate(request); },
              fails_with(ErrorCode::invalid_request, "the prompt has 217 tokens"));
  request.messages.back().content.reset();
  EXPECT_THAT([&] { engine.generate(request); },
              fails_with(ErrorCode::invalid_request, "messages[81]"));
}

TEST_F(LongChats, ThePreviousExchangeStaysIfItFits) {
  Engine engine = open(200);
  for (int turn = 0; turn < 6; ++turn) {
    request.messages.insert(request.messages.end(),
                            {{"user", "And?"}, {"assistant", std::string(110, 'a' + turn)}});
    Request asking = request;
    asking.messages.push_back({"user", "Why?"});
    EXPECT_THAT(prompt_of(engine, asking), HasSubstr(*request.messages.back().content));
    EXPECT_EQ(engine.render_chat(asking).text, prompt_of(engine, asking));
  }
}

TEST_F(LongChats, ALongLoopKeepsItsQuestionAndEachCallItsResult) {
  Engine engine = open(200);
  request.messages.push_back({"user", "Count."});
  for (int round = 0; round < 30; ++round) {
    request.messages.push_back(
        {.role = "assistant", .tool_calls = {{"1", fmt::format("f{}", round), "{}"}}});
    request.messages.push_back({"tool", fmt::format("result {}", round)});
    const std::string prompt = prompt_of(engine, request);
    EXPECT_THAT(prompt, StartsWith("s:Be brief.<eos>u:Count.<eos>a:f"));
    EXPECT_THAT(prompt, HasSubstr(fmt::format("a:f{0}<eos>t:result {0}<eos>a:", round)));
  }
}

}  // namespace
}  // namespace cria::testing
