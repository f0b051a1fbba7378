// What a request's options do, through the public API.

#include <cmath>

#include "tests/engine/engine_test.h"
#include "tests/support/reference_sampler.h"

namespace cria::testing {
namespace {

using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Not;
using ::testing::SizeIs;

/// Forces these bytes, once each and in order.
Request spelling(const std::string& text, int max_tokens) {
  Request request = greedy("x", max_tokens);
  request.ignore_eos = false;
  request.sampling.presence_penalty = 1e5;
  double bias = 5e4;
  for (const char byte : text)
    request.sampling.logit_bias[static_cast<unsigned char>(byte)] = bias -= 100;
  request.sampling.logit_bias[TinyModel::kEos] = 1000;
  return request;
}

using Generation = EngineTest;

TEST_P(Generation, FollowsTheFloat64RulesWithEveryAdjustment) {
  Request request = greedy("abcabc", 24);
  request.sampling = {.temperature = 0,
                      .repetition_penalty = 1.1,
                      .frequency_penalty = 0.3,
                      .presence_penalty = -0.2,
                      .no_repeat_ngram_size = 3,
                      .logit_bias = {{'a', 6}, {'b', 6}, {'c', 6}}};
  request.logprobs = 3;
  request.echo = true;
  Engine engine = open({.dtype = "f16"});
  const Result result = engine.generate(request);
  const Choice& choice = result.choices.front();
  ASSERT_THAT(choice.tokens, SizeIs(24));

  const std::vector<Token> prompt = engine.tokenize("abcabc");
  std::vector<Token> all = prompt;
  all.insert(all.end(), choice.tokens.begin(), choice.tokens.end());
  const std::vector<Doubles> logits = reference_logits(model, all);
  // The GPU rounds each matmul's input to 16 bits, and the CPU only its cache.
  const double tolerance = on_cuda() ? 0.015 : 0.005;
  for (size_t i = 1; i < prompt.size(); ++i) {
    Doubles logprobs = log_softmax(logits[i - 1]);
    EXPECT_NEAR(*result.prompt_logprobs.at(i), logprobs[prompt[i]], tolerance);
    const std::vector<TokenLogprob>& top = result.prompt_top_logprobs.at(i);
    ASSERT_THAT(top, SizeIs(3));
    for (const auto& [token, logprob] : top) EXPECT_NEAR(logprob, logprobs[token], tolerance);
    std::ranges::sort(logprobs, std::greater());
    for (int rank = 0; rank < 3; ++rank) EXPECT_NEAR(top[rank].logprob, logprobs[rank], tolerance);
  }
  for (size_t i = 0; i < choice.tokens.size(); ++i) {
    const Doubles& raw = logits[prompt.size() - 1 + i];
    const Doubles adjusted =
        reference_adjust(raw, request.sampling, prompt, std::span(choice.tokens).first(i));
    EXPECT_NEAR(adjusted[choice.tokens[i]], std::ranges::max(adjusted), tolerance) << i;
    const Doubles logprobs = log_softmax(raw);
    EXPECT_NEAR(choice.logprobs.at(i), logprobs[choice.tokens[i]], tolerance);
    ASSERT_THAT(choice.top_logprobs.at(i), SizeIs(3));
    EXPECT_NEAR(choice.top_logprobs[i][0].logprob, std::ranges::max(logprobs), tolerance);
    for (const auto& [token, logprob] : choice.top_logprobs[i]) {
      EXPECT_NEAR(logprob, logprobs[token], tolerance);
    }
  }
}

TEST_P(Generation, TinyZeroAndNegativeTemperaturesGiveTheGreedyText) {
  std::vector<Request> requests(3, greedy("Hello", 12));
  requests[1].sampling.temperature = 1e-5;
  requests[2].sampling.temperature = -1;
  const std::vector<Result> results = open().generate(requests);
  EXPECT_EQ(results[1].choices[0].tokens, results[0].choices[0].tokens);
  EXPECT_EQ(results[2].choices[0].tokens, results[0].choices[0].tokens);
}

TEST_P(Generation, EosIsInTheTokensButNotTheTextAndWaitsForMinTokens) {
  model.save();
  model.folder.write("generation_config.json", R"({"eos_token_id": [256, 122]})");
  Engine engine = open();
  for (const Token eos : {256, 122}) {
    Request request{.prompt = "Hi", .sampling = {.logit_bias = {{eos, 100}}}};
    const Choice at_once = engine.generate(request).choices[0];
    EXPECT_THAT(at_once.tokens, ElementsAre(eos));
    EXPECT_EQ(at_once.text, "");
    EXPECT_EQ(at_once.finish_reason, FinishReason::stop);

    request.min_tokens = 4;
    const auto other = ::testing::AllOf(Not(256), Not(122));
    EXPECT_THAT(engine.generate(request).choices[0].tokens,
                ElementsAre(other, other, other, other, eos));
  }
}

TEST_P(Generation, StopsBeforeAStopStringAndDeliversWhatWasHeldBack) {
  Engine engine = open();
  const auto run = [&](const std::string& stop, int max_tokens, int min_tokens = 0) {
    Request request = spelling("ab\xC3\xA9yz", max_tokens);
    request.stop = {stop};
    request.min_tokens = min_tokens;
    std::vector<std::string> pieces;
    for (const Delta& delta : engine.submit(request)) pieces.push_back(delta.text);
    return pieces;
  };
  EXPECT_THAT(run("béy", 20), ElementsAre("a", "", "", "", ""));
  EXPECT_THAT(run("yz!", 20), ElementsAre("a", "b", "", "é", "", "", "yz"));
  EXPECT_THAT(run("béy", 4), ElementsAre("a", "", "", "bé"));
  EXPECT_THAT(run("!", 3), ElementsAre("a", "b", "\uFFFD"));
  EXPECT_THAT(run("\uFFFD", 3), ElementsAre("a", "b", ""));
  EXPECT_THAT(run("b", 4, 2), ElementsAre("a", "", "", "bé"));
}

TEST_P(Generation, AStopStringMaySpellASpecialToken) {
  Request request = spelling("ab", 10);
  request.ignore_eos = true;
  request.stop = {"<eos>"};
  const Choice choice = open().generate(request).choices[0];
  EXPECT_THAT(choice.tokens, ElementsAre('a', 'b', TinyModel::kEos));
  EXPECT_EQ(choice.finish_reason, FinishReason::stop);
}

TEST_P(Generation, EndsWithLengthWhenTheContextIsFullAndRefusesALongerPrompt) {
  Engine engine = open({.max_context = 20});
  Request request = greedy(std::string(15, 'a'), 100);
  request.max_tokens.reset();
  const Choice choice = engine.generate(request).choices[0];
  EXPECT_THAT(choice.tokens, SizeIs(5));
  EXPECT_EQ(choice.finish_reason, FinishReason::length);

  request.prompt = std::string(20, 'a');
  EXPECT_THAT(engine.generate(request).choices[0].tokens, SizeIs(0));
  request.prompt = std::string(21, 'a');
  EXPECT_THAT([&] { engine.generate(request); },
              fails_with(ErrorCode::invalid_request, "21 tokens, but the context holds 20"));
}

TEST_P(Generation, ScoresAPromptInChunksWithoutGenerating) {
  Request request = greedy(std::string(70, 'q') + "and then something else", 0);
  request.echo = true;
  const Result whole = open({.max_batch = 128, .reproducible = true}).generate(request);
  Engine engine = open({.max_batch = 2, .max_step_tokens = 25, .reproducible = true});
  const Result chunked = engine.generate(request);
  EXPECT_THAT(chunked.prompt_logprobs, SizeIs(93));
  EXPECT_EQ(chunked.prompt_logprobs, whole.prompt_logprobs);
  EXPECT_THAT(chunked.choices[0].tokens, SizeIs(0));

  request.prompt = "q";
  EXPECT_THAT(engine.generate(request).prompt_logprobs, ElementsAre(std::nullopt));
}

TEST_P(Generation, AReportedSeedRepeatsARunAndChoicesDiffer) {
  Engine engine = open({.reproducible = true});
  Request request = nucleus("a prompt of more than one page", 8, 0);
  request.sampling.seed.reset();
  request.sampling.repetition_penalty = 1.5;
  request.n = 3;
  const Result first = engine.generate(request);
  EXPECT_NE(engine.generate(request).seed, first.seed);
  EXPECT_NE(first.choices[0].tokens, first.choices[1].tokens);
  EXPECT_NE(first.choices[1].tokens, first.choices[2].tokens);

  // One at a time, the choices cannot share the prompt's pages.
  request.sampling.seed = first.seed;
  const Result again = open({.max_batch = 1, .reproducible = true}).generate(request);
  for (int index = 0; index < 3; ++index) {
    EXPECT_EQ(again.choices[index].tokens, first.choices[index].tokens);
  }
}

TEST_P(Generation, TakesDefaultsFromTheCheckpoint) {
  const std::vector<Token> best = open().generate(greedy("Hi", 8)).choices[0].tokens;
  Request request{.prompt = "Hi", .max_tokens = 8, .ignore_eos = true, .sampling = {.seed = 1}};
  for (const char* stated : {R"({"do_sample": false, "temperature": 2})", R"({"top_k": 1})"}) {
    model.folder.write("generation_config.json", stated);
    EXPECT_EQ(open().generate(request).choices[0].tokens, best) << stated;
  }
  request.sampling.top_k = 0;
  EXPECT_NE(open().generate(request).choices[0].tokens, best);
}

TEST_P(Generation, NeverGeneratesIdsThatTheTokenizerLacks) {
  model.tokenizer_size = 290;
  model.save();
  model.patch("tokenizer.json", R"({"model": {"vocab": {"<270>": null}}})");
  Request request = nucleus("Hi", 4, 1);
  request.sampling.logit_bias = {{270, 200}, {295, 200}, {280, 100}};
  EXPECT_THAT(open().generate(request).choices[0].tokens, ::testing::AllOf(SizeIs(4), Each(280)));
}

TEST_P(Generation, AnOverflowInF16NamesTheTypeThatHoldsIt) {
  // Each weight fits f16, but the keys that they make do not.
  for (float& weight : model.tensors["model.layers.0.self_attn.k_proj.weight"].values)
    weight = 32768;
  for (float& weight : model.tensors["model.layers.0.input_layernorm.weight"].values) weight = 64;
  EXPECT_THAT([&] { open({.dtype = "f16"}).generate(greedy("Hi", 2)); },
              fails_with(ErrorCode::numerical, "run it with --dtype bf16"));
  if (on_cuda()) {
    EXPECT_NO_THROW(open({.dtype = "bf16"}).generate(greedy("Hi", 2)));
  }
}

TEST_P(Generation, ANanRowOrNothingAllowedFailsThatRequestAlone) {
  model.tensors["model.embed_tokens.weight"].values['!' * model.shape.hidden_size] = NAN;
  Engine engine = open({.reproducible = true});
  const Request good = nucleus("fine", 10, 3);
  const std::vector<Token> alone = engine.generate(good).choices[0].tokens;
  ASSERT_THAT(alone, Not(Contains('!')));

  Request banned = greedy("fine", 5);
  for (int token = 0; token < model.shape.vocab_size; ++token) {
    banned.sampling.logit_bias[token] = -HUGE_VAL;
  }
  Stream neighbour = engine.submit(good);
  Stream late = engine.submit(spelling("ab!cd", 10));
  Stream empty = engine.submit(banned);
  std::string text;
  EXPECT_THAT(
      [&] {
        for (const Delta& delta : late) text += delta.text;
      },
      fails_with(ErrorCode::numerical, "NaN"));
  EXPECT_EQ(text, "ab!");
  EXPECT_THAT([&] { empty.result(); }, fails_with(ErrorCode::numerical, "allow no token"));
  EXPECT_EQ(neighbour.result().choices[0].tokens, alone);
  // The failed request's pages, NaN and all, go to the next ones.
  for (const Result& result : engine.generate(std::vector(3, good))) {
    EXPECT_EQ(result.choices[0].tokens, alone);
  }
}

TEST_P(Generation, ExplainsWhatEachFilterCuts) {
  Engine engine = open({.dtype = "f16"});
  Request request = nucleus("Hello", 5, 1);
  request.sampling = {.temperature = 1.5, .top_k = 40, .top_p = 0.7, .min_p = 0.4, .seed = 1};
  Stream neighbour = engine.submit(greedy("another request, running meanwhile", 30));
  const Explanation explanation = engine.explain(request, 50);

  const Doubles logits = reference_logits(model, engine.tokenize("Hello")).back();
  const Doubles expected = reference_distribution(logits, request.sampling);
  const auto kept = static_cast<int>(reference_kept(logits, request.sampling).size());
  const auto before_min_p = static_cast<int>(
      reference_kept(logits, {.temperature = 1.5, .top_k = 40, .top_p = 0.7}).size());
  EXPECT_EQ(explanation.tokens_kept, kept);
  ASSERT_THAT(explanation.stages, SizeIs(3));
  EXPECT_EQ(explanation.stages[0].tokens_cut, model.shape.vocab_size - 40);
  EXPECT_EQ(explanation.stages[1].tokens_cut, 40 - before_min_p);
  EXPECT_EQ(explanation.stages[2].tokens_cut, before_min_p - kept);
  ASSERT_THAT(explanation.candidates, SizeIs(50));
  EXPECT_EQ(explanation.candidates.back().cut_by, Filter::top_k);
  for (const Explanation::Candidate& candidate : explanation.candidates) {
    EXPECT_NEAR(candidate.draw_probability, expected[candidate.token], on_cuda() ? 2e-3 : 3e-4);
    EXPECT_NEAR(std::log(candidate.model_probability), log_softmax(logits)[candidate.token],
                on_cuda() ? 0.02 : 0.005);
  }
  EXPECT_EQ(explanation.chosen, engine.generate(request).choices[0].tokens[0]);
}

TEST_P(Generation, ExplainsThatTheLeaderWasBanned) {
  Engine engine = open();
  Request request = greedy("Hello", 1);
  const Explanation::Candidate leader = engine.explain(request).candidates.front();
  request.sampling.logit_bias[leader.token] = -HUGE_VAL;
  const Explanation explanation = engine.explain(request, 5);
  EXPECT_EQ(explanation.candidates.back().token, leader.token);
  EXPECT_EQ(explanation.candidates.back().cut_by, Filter::ban);
  EXPECT_DOUBLE_EQ(explanation.stages.front().mass_cut, leader.model_probability);
}

CRIA_ON_BOTH_DEVICES(Generation);

}  // namespace
}  // namespace cria::testing
