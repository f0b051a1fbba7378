// Beam search, drafts and constraints through the whole engine. parity_test.cpp compares beams with
// transformers', and tests/engine/grammar checks constrained outputs with independent validators.

#include <numeric>

#include "engine/backend/step_costs.h"
#include "engine/decoding/draft_lengths.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

using ::testing::AnyOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::MatchesRegex;
using ::testing::UnorderedElementsAre;

Request beams(const std::string& prompt, int width, int max_tokens) {
  return {
      .prompt = prompt, .max_tokens = max_tokens, .n = width, .logprobs = 2, .num_beams = width};
}

Request matching(const std::string& regex, uint64_t seed = 1) {
  return {.prompt = "Go:",
          .max_tokens = 24,
          .sampling = {.temperature = 1.5, .top_p = 1, .seed = seed},
          .logprobs = 0,
          .regex = regex};
}

std::vector<std::string> texts_of(const Result& result) {
  std::vector<std::string> texts;
  texts.reserve(result.choices.size());
  for (const Choice& choice : result.choices) texts.push_back(choice.text);
  return texts;
}

/// Of the tokens from `first` on.
std::vector<std::pair<Token, float>> alternatives(const Choice& choice, size_t first = 0) {
  std::vector<std::pair<Token, float>> all;
  for (size_t i = first; i < choice.top_logprobs.size(); ++i) {
    for (const auto& [token, logprob] : choice.top_logprobs[i]) all.emplace_back(token, logprob);
  }
  return all;
}

void expect_same_choices(const Result& a, const Result& b) {
  ASSERT_FALSE(a.error || b.error);
  EXPECT_EQ(a.prompt_logprobs, b.prompt_logprobs);
  ASSERT_EQ(a.choices.size(), b.choices.size());
  for (size_t i = 0; i < a.choices.size(); ++i) {
    EXPECT_EQ(a.choices[i].tokens, b.choices[i].tokens);
    EXPECT_EQ(a.choices[i].text, b.choices[i].text);
    EXPECT_EQ(a.choices[i].logprobs, b.choices[i].logprobs);
    EXPECT_EQ(alternatives(a.choices[i]), alternatives(b.choices[i]));
    EXPECT_EQ(a.choices[i].finish_reason, b.choices[i].finish_reason);
    EXPECT_EQ(a.choices[i].score, b.choices[i].score);
  }
}

using Beams = EngineTest;

TEST_P(Beams, LogprobsAndScoresAreThoseOfScoringTheSequences) {
  Engine engine = open({.reproducible = true});
  Request request = beams("A prompt of 21 tokens", 3, 14);
  request.length_penalty = 0.5;
  Stream stream = engine.submit(request);
  std::vector<std::string> streamed(3);
  for (const Delta& delta : stream) {
    streamed.at(delta.index) += delta.text;
    EXPECT_EQ(delta.score.has_value(), delta.finish_reason.has_value());
  }
  const Result result = stream.result();
  EXPECT_EQ(streamed, texts_of(result));

  for (const Choice& choice : result.choices) {
    std::vector<Token> tokens = engine.tokenize("A prompt of 21 tokens");
    tokens.insert(tokens.end(), choice.tokens.begin(), choice.tokens.end());
    tokens.pop_back();
    const Result scored =
        engine.generate({.prompt = tokens, .max_tokens = 1, .logprobs = 2, .echo = true});
    const size_t last = choice.tokens.size() - 1;
    for (size_t i = 0; i < last; ++i) EXPECT_EQ(choice.logprobs[i], scored.prompt_logprobs[21 + i]);
    EXPECT_EQ(alternatives(choice, last), alternatives(scored.choices[0]));
    EXPECT_NEAR(*choice.score,
                std::reduce(choice.logprobs.begin(), choice.logprobs.end()) /
                    std::sqrt(choice.tokens.size()),
                3e-6);
  }
}

TEST_P(Beams, GiveTheSameBitsAmongOtherRequestsAndAfterPreemption) {
  const std::vector<Request> requests = {nucleus("An older request", 40, 1),
                                         beams("First search", 3, 21), matching("[a-f]{20}"),
                                         beams("The second search", 2, 22)};
  Engine roomy = open({.reproducible = true});
  Engine tight = open({.kv_tokens = 8 * kPageTokens, .max_step_tokens = 64, .reproducible = true});
  const std::vector<Result> results = tight.generate(requests);
  for (size_t i = 0; i < requests.size(); ++i)
    expect_same_choices(results[i], roomy.generate(requests[i]));
  EXPECT_GT(tight.statistics().preemptions, 0);
  EXPECT_EQ(tight.statistics().kv_tokens_in_use, 0);
}

TEST_P(Beams, AStopStringFinishesABeam) {
  Engine engine = open();
  Request request = beams("Stop", 2, 6);
  request.sampling.logit_bias = {{'a', 30}, {'b', 25}};
  request.stop = {"aaa"};
  const Choice best = engine.generate(request).choices.front();
  EXPECT_THAT(best.tokens, ElementsAre('a', 'a', 'a'));
  EXPECT_EQ(best.text, "");
  EXPECT_EQ(best.finish_reason, FinishReason::stop);
}

TEST_P(Beams, ReturnOnlyWhatAGrammarAllows) {
  Engine engine = open();
  Request request = beams("Well?", 4, 8);
  request.regex = "yes|no";
  EXPECT_THAT(texts_of(engine.generate(request)), UnorderedElementsAre("yes", "no"));
  request.sampling.logit_bias = {{'s', -INFINITY}, {'o', -INFINITY}};
  EXPECT_THAT([&] { engine.generate(request); },
              fails_with(ErrorCode::numerical, "allow no token"));
}

TEST_P(Beams, EachKeepsItsOwnPlaceInTheGrammar) {
  Request request = beams("Pairs", 5, 17);
  request.regex = "(a1|b2|c3|d4|e5|f6){8}";
  const std::vector<std::string> texts = texts_of(open().generate(request));
  EXPECT_EQ(texts.size(), 5U);
  EXPECT_THAT(texts, Each(MatchesRegex(*request.regex)));
}

TEST_P(Beams, AWholeMatchComesBeforeLikelierOnesThatWereCutOff) {
  Request request = beams("Short", 2, 4);
  request.regex = "a([bc]{9})?";
  request.sampling.logit_bias = {{TinyModel::kEos, -50}};
  EXPECT_THAT(texts_of(open().generate(request)), ElementsAre("a", MatchesRegex("a[bc]{3}")));
}

TEST_P(Beams, TakeTheCheckpointsPenaltiesButNotItsFilters) {
  Request penalised = beams("Defaults", 2, 8);
  penalised.sampling.repetition_penalty = 9;
  const Result expected = open().generate(penalised);
  model.folder.write(
      "generation_config.json",
      R"({"eos_token_id": 256, "temperature": 2, "top_k": 1, "repetition_penalty": 9})");
  expect_same_choices(open().generate(beams("Defaults", 2, 8)), expected);
}

TEST_P(Beams, CombinationsThatMakeNoSenseAreRefused) {
  Engine engine = open({.max_batch = 4, .kv_tokens = 4 * kPageTokens});
  const auto expect_refused = [&](const Request& request, const std::string& text) {
    EXPECT_THAT([&] { engine.generate(request); }, fails_with(ErrorCode::invalid_request, text));
  };
  const auto with = [](const SamplingOptions& sampling) {
    return Request{.prompt = "x", .max_tokens = 2, .sampling = sampling, .num_beams = 2};
  };
  expect_refused(with({.temperature = 0.7}), "cannot go with a temperature above 0");
  expect_refused(with({.top_k = 5}), "cannot go with top_k");
  expect_refused(with({.top_p = 0.9}), "cannot go with top_p");
  expect_refused(with({.min_p = 0.1}), "cannot go with min_p");
  expect_refused({.prompt = "x", .n = 3, .num_beams = 2}, "n is 3");
  expect_refused({.prompt = "x", .num_beams = 0}, "num_beams must be");
  expect_refused({.prompt = "x", .num_beams = 5}, "max_batch is 4");
  expect_refused({.prompt = "x", .length_penalty = 2}, "set num_beams");
  expect_refused({.prompt = "x", .num_beams = 2, .length_penalty = NAN}, "length_penalty must be");
  expect_refused(beams("x", 4, 17), "room for 4 beams of 16 tokens");
  expect_refused({.prompt = "x", .regex = "a", .grammar = "root ::= \"a\""}, "only one of");
  EXPECT_THAT([&] { engine.explain(with({})); },
              fails_with(ErrorCode::invalid_request, "beam search"));

  EXPECT_NO_THROW(engine.generate(with({.temperature = 0, .top_k = 0, .top_p = 1})));
  const Result limited = engine.generate({.prompt = "x", .ignore_eos = true, .num_beams = 4});
  EXPECT_EQ(limited.choices.front().tokens.size(), 16U);
}

CRIA_ON_BOTH_DEVICES(Beams);

class Drafts : public EngineTest {
 protected:
  /// A few tokens are favoured, so that the output repeats itself and lookup has something to find.
  static std::vector<Request> varied_requests() {
    const std::map<Token, double> favoured = {{'a', 9}, {'b', 9}, {'c', 8}, {TinyModel::kEos, 6}};
    std::vector<Request> requests = {greedy("abcabcab", 20),       nucleus("abab", 30, 1),
                                     nucleus("Penalised", 20, 2),  nucleus("Stopped", 40, 3),
                                     matching("[ab]{9}c[ab]{3,}"), beams("Search", 2, 5)};
    requests[1].n = 2;
    requests[1].ignore_eos = false;
    requests[1].min_tokens = 12;
    requests[2].echo = true;
    requests[2].sampling.repetition_penalty = 1.1;
    requests[2].sampling.frequency_penalty = 0.1;
    requests[2].sampling.no_repeat_ngram_size = 4;
    requests[3].stop = {"abba", "cc"};
    requests[3].min_tokens = 6;
    for (Request& request : requests) {
      request.sampling.logit_bias = favoured;
      request.logprobs = 2;
    }
    return requests;
  }

  Statistics expect_no_change(EngineOptions options) {
    const std::vector<Request> requests = varied_requests();
    const std::vector<Result> expected = open({.reproducible = true}).generate(requests);
    options.reproducible = true;
    Engine engine = open(options);
    const std::vector<Result> results = engine.generate(requests);
    for (size_t i = 0; i < requests.size(); ++i) {
      SCOPED_TRACE(i);
      expect_same_choices(results[i], expected[i]);
    }
    EXPECT_EQ(engine.statistics().kv_tokens_in_use, 0);
    return engine.statistics();
  }

  static void expect_hits_and_misses(const Statistics& statistics) {
    EXPECT_GT(statistics.accepted_tokens, 0);
    EXPECT_GT(statistics.drafted_tokens, statistics.accepted_tokens);
  }
};

TEST_P(Drafts, LookupChangesNoBit) {
  expect_hits_and_misses(expect_no_change({.draft = "lookup", .draft_tokens = 4}));
}

TEST_P(Drafts, AnotherModelChangesNoBit) {
  ModelShape shape = tiny_gpt2_shape();
  shape.vocab_size = model.shape.vocab_size + 20;
  shape.max_context = 24;
  TinyModel other(shape);
  other.tokenizer_size = model.tokenizer_size;
  expect_hits_and_misses(expect_no_change({.draft = other.save(), .draft_tokens = 3}));
}

// So the draft model has the request's noise, penalties and history at every position.
TEST_P(Drafts, TheModelItselfGuessesEverySampledToken) {
  Engine engine =
      open({.max_batch = 1, .reproducible = true, .draft = model.save(), .draft_tokens = 7});
  engine.generate(varied_requests()[2]);
  const Statistics statistics = engine.statistics();
  EXPECT_GE(statistics.drafted_tokens, 15);
  EXPECT_EQ(statistics.accepted_tokens, statistics.drafted_tokens);
  EXPECT_LE(statistics.steps, 5);
  // All but the prompt's.
  EXPECT_EQ(statistics.graph_launches, on_cuda() ? statistics.steps - 1 : 0);
}

TEST_P(Drafts, LengthsFollowTheAcceptanceRate) {
  Engine engine = open({.draft = "lookup"});
  Request cycle = greedy("aaaa", 64);
  cycle.sampling.logit_bias = {{'a', 100}};
  engine.generate(cycle);
  const Statistics before = engine.statistics();
  EXPECT_LT(before.steps, 14);

  // Every pair of its tokens comes again and again, and nothing that followed one follows it twice.
  Request unguessable = greedy("aa", 40);
  for (Token token = 'a'; token < 'e'; ++token) unguessable.sampling.logit_bias[token] = 100;
  unguessable.sampling.no_repeat_ngram_size = 3;
  engine.generate(unguessable);
  EXPECT_EQ(engine.statistics().accepted_tokens, before.accepted_tokens);
  EXPECT_LT(engine.statistics().drafted_tokens - before.drafted_tokens, 40);
}

TEST_P(Drafts, AGuessThatGivesNanDoesNotFailTheRequest) {
  std::vector<float>& embedding = model.tensors.at("model.embed_tokens.weight").values;
  TinyModel guesser;
  embedding['x' * model.shape.hidden_size] = NAN;
  for (float& weight : guesser.tensors.at("lm_head.weight").values) weight = 0;
  // The guesser's logits are level, so the bias alone decides for it.
  Request request = greedy("Poison", 6);
  request.sampling.logit_bias = {{'x', 1e-3}};
  const Result expected = open().generate(request);
  expect_same_choices(open({.draft = guesser.save(), .draft_tokens = 2}).generate(request),
                      expected);
}

TEST_P(Drafts, NoneHoldsAnIdThatTheModelHasNoRowFor) {
  ModelShape shape = model.shape;
  shape.vocab_size += 5000;
  TinyModel wider(shape);
  model.tokenizer_size = wider.tokenizer_size = shape.vocab_size;
  const Request request = nucleus("Rows", 8, 1);
  const Result expected = open().generate(request);
  expect_same_choices(open({.draft = wider.save(), .draft_tokens = 2}).generate(request), expected);
}

TEST_P(Drafts, ARowThatAllowsNothingFailsOnlyOnceTheOutputGetsThere) {
  Request request = matching("aaab");
  request.prompt = "aaaaaa";
  request.sampling.logit_bias = {{'b', -INFINITY}};
  Engine engine = open({.draft = "lookup", .draft_tokens = 5});
  const Result result = engine.generate(std::span(&request, 1)).front();
  EXPECT_EQ(result.choices[0].text, "aaa");
  EXPECT_STREQ(result.error.value().what(), "at position 9, the request's options allow no token");
  EXPECT_GT(engine.statistics().accepted_tokens, 0);
}

TEST_P(Drafts, BadOptionsAreRefused) {
  TinyModel other;
  other.tokenizer_size -= 1;
  EXPECT_THAT([&] { open({.draft = other.save()}); },
              fails_with(ErrorCode::invalid_option, "the draft model: it has another vocabulary"));
  EXPECT_THAT([&] { open({.draft = "./absent"}); },
              fails_with(ErrorCode::not_found, "the draft model"));
  EXPECT_THAT([&] { open({.draft_tokens = 2}); },
              fails_with(ErrorCode::invalid_option, "needs a draft"));
  EXPECT_THAT([&] { open({.draft = "lookup", .draft_tokens = 16}); },
              fails_with(ErrorCode::invalid_option, "draft_tokens must be"));
}

CRIA_ON_BOTH_DEVICES(Drafts);

std::vector<int> lengths_for(const std::vector<double>& rates, int sequences, int spare,
                             const DraftCosts& costs) {
  std::vector<DraftWish> wishes(rates.size());
  std::ranges::transform(rates, wishes.begin(), [](double rate) { return DraftWish{rate, 15}; });
  choose_draft_lengths(wishes, sequences, 0, spare, costs);
  std::vector<int> lengths(rates.size());
  std::ranges::transform(wishes, lengths.begin(), &DraftWish::length);
  return lengths;
}

TEST(DraftLengths, OneSequenceGetsTheLengthWithTheMostTokensASecond) {
  for (const double rate : {0.05, 0.3, 0.6, 0.8, 0.97}) {
    for (const double pass : {0.0, 0.1, 0.6}) {
      const auto speed = [&](int k) {
        return (1 - std::pow(rate, k + 1)) / (1 - rate) / (1.1 + k * (0.1 + 1.1 * pass));
      };
      int best = 0;
      for (int k = 1; k <= 15; ++k) best = speed(k) > speed(best) ? k : best;
      EXPECT_THAT(lengths_for({rate}, 1, 99, {0.1, pass}), ElementsAre(best))
          << rate << ' ' << pass;
    }
  }
}

TEST(DraftLengths, ShrinkUnderLoadAndKeepToTheSpareRows) {
  EXPECT_THAT(lengths_for({0.7, 0.99}, 64, 99, {0.14}), ElementsAre(0, ::testing::Gt(4)));
  EXPECT_THAT(lengths_for({0.9, 0.9, 0.9}, 3, 5, {0.01}), ElementsAre(2, 2, 1));
}

TEST(DraftLengths, CountTheContext) {
  const ModelShape shape = bench::named_shape("llama-3.1-8b");
  const Model model = bench::made_up_checkpoint(config_json(shape)).model;
  const auto length_at = [&](int context, double rate, double flops_per_byte) {
    const AttentionCost attention =
        context_cost_at(context_costs(model, {}, flops_per_byte), context);
    EXPECT_NEAR(attention.read, context * 131072.0 / 15.01e9, 1e-3);
    DraftWish wish{rate, 15, attention.token};
    choose_draft_lengths({&wish, 1}, 1, attention.of_one_token(), 99, {0.1});
    return wish.length;
  };
  // Where attention is bound by arithmetic, each guess costs more in a long context. Where it is
  // bound by memory, the guesses share a longer read.
  EXPECT_LT(length_at(100'000, 0.8, 4), length_at(100, 0.8, 4));
  EXPECT_GT(length_at(100'000, 0.8, 1000), length_at(100, 0.8, 1000));
  const ContextCost windowed{.window = 1024, .read = 1};
  EXPECT_EQ(context_cost_at({&windowed, 1}, 100'000).read, 1024);
}

using Constraints = EngineTest;

TEST_P(Constraints, HoldInABatchWithFreeRequestsAndChangeNoneOfThem) {
  Engine engine = open({.reproducible = true});
  std::vector<Request> requests = {nucleus("Free", 12, 5), matching("[0-9]{3}-(é|ü)+!"),
                                   matching("x|y")};
  requests[1].n = 3;
  requests[1].sampling.logit_bias = {{'!', 4}};
  const std::vector<Result> results = engine.generate(requests);
  expect_same_choices(results[0], engine.generate(requests[0]));
  EXPECT_THAT(texts_of(results[1]), Each(MatchesRegex("[0-9]{3}-(é|ü)+!")));
  EXPECT_THAT(results[2].choices[0].tokens, ElementsAre(AnyOf('x', 'y'), TinyModel::kEos));
  EXPECT_EQ(results[2].choices[0].finish_reason, FinishReason::stop);
}

TEST_P(Constraints, AMaskedStepIsTwoGraphsAndSendsNoLogits) {
  Engine engine = open();
  engine.generate(matching("[a-z]{50}"));
  const Statistics statistics = engine.statistics();
  EXPECT_EQ(statistics.steps, 24);
  EXPECT_EQ(statistics.graph_launches, on_cuda() ? 2 * 23 : 0);
  EXPECT_EQ(statistics.bytes_to_host, on_cuda() ? 8 * 24 : 0);
}

TEST_P(Constraints, TheEndIsPutOffOnlyWhileTheGrammarCanGoOn) {
  Engine engine = open();
  Request request = matching("a{1,5}");
  request.sampling.logit_bias = {{TinyModel::kEos, 100}};
  EXPECT_EQ(engine.generate(request).choices[0].text, "a");
  request.min_tokens = 3;
  EXPECT_EQ(engine.generate(request).choices[0].text, "aaa");
  request.min_tokens = 9;
  EXPECT_EQ(engine.generate(request).choices[0].text, "aaaaa");
  request.min_tokens = 0;
  request.ignore_eos = true;
  EXPECT_THAT(engine.generate(request).choices[0].tokens,
              ElementsAre('a', 'a', 'a', 'a', 'a', TinyModel::kEos));
}

TEST_P(Constraints, AnEndTokenThatHasTextIsNotTakenAsText) {
  model.save();
  model.patch("config.json", R"({"eos_token_id": 97})");
  Request request = matching("[ab]{3}");
  request.sampling.logit_bias = {{'a', 100}};
  EXPECT_EQ(open().generate(request).choices[0].text, "bbb");
}

TEST_P(Constraints, RequestsEndWhenCancelledOrOrphanedWhileTheirGrammarsCompile) {
  std::vector<Stream> streams;
  {
    Engine engine = open();
    for (int i = 0; i < 20; ++i)
      streams.push_back(engine.submit(matching("[a-z]{9}" + std::to_string(i))));
    for (int i = 0; i < 18; ++i) streams[i].cancel();
    EXPECT_THAT(streams[18].result().choices[0].text, MatchesRegex("[a-z]{9}18"));
    streams.push_back(engine.submit(matching("[A-Z]{99}")));
  }
  for (Stream& stream : streams) {
    EXPECT_TRUE(stream.wait_for({}));
    EXPECT_NO_THROW(stream.result());
  }
}

CRIA_ON_BOTH_DEVICES(Constraints);

}  // namespace
}  // namespace cria::testing
