// Scoring given continuations. `echo` is the reference here, and is itself checked against
// transformers in the parity tests.

#include <numeric>

#include "cria/json.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

using Continuations = EngineTest;

TEST_P(Continuations, ScoreAsTheWholeTextDoesWhateverTheBatchHolds) {
  const std::string prompt = "A prompt that is longer than two pages:";
  const std::vector<std::string> texts{"y", " no", " é, and then more than one page of it", "y"};
  Engine engine = open({.max_batch = 3, .max_step_tokens = 24, .reproducible = true});
  const Result result = engine.generate(
      {.prompt = prompt, .logprobs = 2, .continuations = {texts.begin(), texts.end()}});
  ASSERT_EQ(result.choices.size(), texts.size());
  for (size_t index = 0; const Choice& choice : result.choices) {
    const std::string& text = texts[index++];
    const Result whole =
        engine.generate({.prompt = prompt + text, .max_tokens = 0, .logprobs = 2, .echo = true});
    EXPECT_EQ(choice.text, text);
    EXPECT_EQ(choice.tokens, engine.tokenize(text));
    EXPECT_EQ(choice.finish_reason, FinishReason::stop);
    ASSERT_EQ(choice.logprobs.size(), text.size());
    for (size_t at = 0; at < text.size(); ++at) {
      EXPECT_EQ(choice.logprobs[at], whole.prompt_logprobs[prompt.size() + at]);
      EXPECT_EQ(choice.top_logprobs[at][1].token,
                whole.prompt_top_logprobs[prompt.size() + at][1].token);
    }
    EXPECT_FLOAT_EQ(choice.score.value(),
                    std::accumulate(choice.logprobs.begin(), choice.logprobs.end(), 0.0));
  }
  EXPECT_EQ(engine.statistics().generated_tokens, 0);
}

TEST_P(Continuations, UseThePrefixCacheAndMayEchoThePrompt) {
  Engine engine = open({.reproducible = true});
  Request request = json::parse_request(
      R"({"prompt": "A prompt that is longer than two pages:", "continuations": ["ab", [97, 98]]})");
  const Result first = engine.generate(request);
  EXPECT_EQ(first.choices[0].logprobs, first.choices[1].logprobs);
  EXPECT_EQ(engine.generate(request).cached_tokens, 32);

  request.echo = true;
  const Result echoed = engine.generate(request);
  EXPECT_EQ(echoed.choices[0].logprobs, first.choices[0].logprobs);
  EXPECT_EQ(
      echoed.prompt_logprobs,
      engine.generate({.prompt = request.prompt, .max_tokens = 0, .echo = true}).prompt_logprobs);
}

CRIA_ON_BOTH_DEVICES(Continuations);

TEST(ContinuationsOfAChat, FollowTheReasoningThatItsTemplateOpens) {
  TinyModel model;
  model.folder.write("chat_template.jinja",
                     "{% for message in messages %}{{ message.content }}|{% endfor %}"
                     "{% if add_generation_prompt %}{{ '<think>\\n' }}{% endif %}");
  Engine engine(model.save(), {.device = "cpu", .reproducible = true});
  const auto expect_scored_after = [&](const Request& request, const std::string& prompt) {
    const Result scored = engine.generate(request);
    const Result plain = engine.generate({.prompt = prompt, .continuations = {"yes"}});
    EXPECT_EQ(scored.prompt_tokens, plain.prompt_tokens);
    EXPECT_EQ(scored.choices[0].logprobs, plain.choices[0].logprobs);
  };
  Request request{.messages = {{"user", "Hi"}}, .continuations = {"yes"}};
  for (const bool truncates : {false, true}) {
    request.truncate_messages = truncates;
    expect_scored_after(request, "Hi|<think>\n\n</think>\n\n");
  }
  request.messages.push_back({"assistant", "<think>So"});
  request.continue_final_message = true;
  expect_scored_after(request, "Hi|<think>So");
}

TEST(ContinuationChecks, NameWhatIsWrong) {
  TinyModel model;
  Engine engine(model.save(), {.device = "cpu", .max_context = 16});
  const auto expect_refused = [&](const Request& request, const std::string& words) {
    EXPECT_THAT([&] { engine.generate(request); }, fails_with(ErrorCode::invalid_request, words));
  };
  expect_refused({.prompt = "a", .continuations = {"b", ""}}, "continuations[1] is empty");
  expect_refused({.prompt = "a", .continuations = {"\xFF"}}, "continuations[0]");
  expect_refused({.prompt = "a", .continuations = {std::vector<Token>{-1}}},
                 "a token id in continuations[0]");
  expect_refused({.prompt = "a", .continuations = {std::string(16, 'b')}},
                 "have 17 tokens, but the context holds 16");
  expect_refused({.prompt = "a", .n = 2, .continuations = {"b"}}, "n cannot go with");
  expect_refused({.prompt = "a", .regex = "b", .continuations = {"b"}}, "regex cannot go with");
  expect_refused({.prompt = "a", .continuations = std::vector<TextOrTokens>(4097, "b")}, "4096");
  EXPECT_THAT([&] { engine.explain({.prompt = "a", .continuations = {"b"}}); },
              fails_with(ErrorCode::invalid_request, "continuations"));
  EXPECT_EQ(engine.generate({.prompt = "a", .continuations = {std::string(15, 'b')}})
                .choices[0]
                .tokens.size(),
            15U);
}

}  // namespace
}  // namespace cria::testing
