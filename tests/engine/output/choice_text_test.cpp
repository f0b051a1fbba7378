// The keys that say which tokens an output may have, where it ends, and what its text shows.

#include "cria/json.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

class ChoiceText : public ::testing::Test {
 protected:
  /// Writes "abc<eos>d" and then runs out: each token is the most favoured one not yet used.
  static Request scripted() {
    Request request = greedy("Hi", 5);
    request.sampling.no_repeat_ngram_size = 1;
    request.sampling.logit_bias = {
        {'a', 500}, {'b', 400}, {'c', 300}, {TinyModel::kEos, 200}, {'d', 100}};
    return request;
  }

  Choice first_choice(const Request& request) { return engine.generate(request).choices[0]; }

  TinyModel model;
  Engine engine{model.save(), {.device = "cpu", .threads = 1}};
};

TEST_F(ChoiceText, AStopTokenEndsItEvenWithIgnoreEosButNotBeforeMinTokens) {
  Request request = scripted();
  request.stop_token_ids = {'b', 'd', 128009};
  const Choice choice = first_choice(request);
  EXPECT_THAT(std::tie(choice.text, choice.tokens, choice.finish_reason),
              ::testing::FieldsAre("a", ::testing::ElementsAre('a', 'b'), FinishReason::stop));
  request.min_tokens = 2;
  EXPECT_EQ(first_choice(request).text, "abc");
}

TEST_F(ChoiceText, ItCanKeepWhatEndedIt) {
  Request request = scripted();
  request.include_stop_str_in_output = true;
  request.stop = {"bc"};
  EXPECT_EQ(first_choice(request).text, "abc");
  request.stop_token_ids = {'b'};
  EXPECT_EQ(first_choice(request).text, "ab");
}

TEST_F(ChoiceText, ItCanSpellSpecialTokens) {
  Request request = scripted();
  EXPECT_EQ(first_choice(request).text, "abcd");
  request.skip_special_tokens = false;
  EXPECT_EQ(first_choice(request).text, "abc<eos>d");
  request.ignore_eos = false;
  EXPECT_EQ(first_choice(request).text, "abc");
  request.include_stop_str_in_output = true;
  EXPECT_EQ(first_choice(request).text, "abc<eos>");
}

TEST_F(ChoiceText, AllowingSomeTokensIsBanningAllOthers) {
  for (const int beams : {1, 3}) {
    Request allowing = beams == 1 ? nucleus("Hi", 40, 1) : greedy("Hi", 10);
    allowing.num_beams = beams;
    Request banning = allowing;
    allowing.allowed_token_ids = {0, 31, 32, 'x', 300};
    for (Token token = 0; token < model.shape.vocab_size; ++token) {
      if (std::ranges::count(allowing.allowed_token_ids, token) > 0) continue;
      banning.sampling.logit_bias[token] = -HUGE_VAL;
    }
    EXPECT_EQ(first_choice(allowing).tokens, first_choice(banning).tokens) << beams;
  }
}

TEST_F(ChoiceText, ABadWordIsNeverWrittenWhateverTheStrategy) {
  Request sampled = nucleus("Hi", 200, 1);
  sampled.sampling.temperature = 10;
  sampled.allowed_token_ids = {'a', 'b', 'c'};
  sampled.bad_words = {"aaa", " bab", "c"};
  Request constrained = sampled;
  constrained.allowed_token_ids.clear();
  constrained.regex = "[abc]*";
  Request searched = sampled;
  searched.sampling = {};
  searched.num_beams = 3;
  searched.max_tokens = 30;
  Engine drafting(model.folder.path(),
                  {.device = "cpu", .threads = 1, .draft = "lookup", .draft_tokens = 4});
  for (const Request& request : {sampled, constrained, searched}) {
    const std::string text = first_choice(request).text;
    EXPECT_EQ(std::ssize(text), request.max_tokens);
    EXPECT_THAT(text, ::testing::Not(::testing::ContainsRegex("aaa|bab|c")));
    EXPECT_EQ(drafting.generate(request).choices[0].text, text);
  }
  EXPECT_GT(drafting.statistics().accepted_tokens, 0);
  sampled.bad_words = {"aaa"};
  EXPECT_THAT(first_choice(sampled).text, ::testing::HasSubstr("aa")) << "only the whole is bad";
}

TEST_F(ChoiceText, InJsonABiasOfFalseBans) {
  EXPECT_THAT(
      json::parse_request(R"({"prompt": "", "logit_bias": {"7": false}})").sampling.logit_bias,
      ::testing::ElementsAre(::testing::Pair(7, -HUGE_VAL)));
}

TEST_F(ChoiceText, ARequestCanDeclineTheCache) {
  Request request = greedy(std::string(40, 'z'), 3);
  const std::vector<Token> tokens = first_choice(request).tokens;
  EXPECT_EQ(engine.generate(request).cached_tokens, 32);
  request.cache_prompt = false;
  const Result result = engine.generate(request);
  EXPECT_EQ(result.cached_tokens, 0);
  EXPECT_EQ(result.choices[0].tokens, tokens);
}

}  // namespace
}  // namespace cria::testing
