#pragma once

// Compares an engine with values that transformers gave; tests/data/parity has the scripts.

#include <gtest/gtest.h>

#include <cmath>
#include <iostream>

#include "cria/engine.h"
#include "cria/json.h"
#include "engine/base/json.h"
#include "tests/support/test_data.h"

namespace cria::testing {

inline std::filesystem::path parity_data() { return test_data() / "parity"; }

/// A few times the errors measured, on the CPU and in a GPU's simulator.
struct Tolerance {
  double mean_logprob;
  double near_tie;           ///< A lead this small may be lost to rounding.
  bool bf16_inputs = false;  ///< Whether matmuls may round their inputs so.
};

inline constexpr double kTinyCpuTolerance = 0.0015;
inline constexpr Tolerance kTinyOnGpu{.mean_logprob = 0.004, .near_tie = 0.01};
inline constexpr Tolerance kQuantisedOnGpu{.mean_logprob = 0.006, .near_tie = 0.015};
inline constexpr Tolerance kBeamsOnGpu{.mean_logprob = 0.005, .near_tie = 0.01};

inline double summed_prompt_error(const JsonView& expected, const Result& result) {
  EXPECT_EQ(result.prompt_logprobs.size(), expected.at("prompt_ids").items().size());
  EXPECT_FALSE(result.prompt_logprobs.at(0).has_value());
  double sum = 0;
  for (size_t i = 1;
       const double logprob : expected.require<std::vector<double>>("prompt_logprobs")) {
    sum += std::fabs(result.prompt_logprobs.at(i++).value() - logprob);
  }
  return sum;
}

inline void expect_greedy_tokens(const JsonView& expected, const Choice& choice,
                                 const Tolerance& tolerance) {
  const auto tokens = expected.require<std::vector<Token>>("tokens");
  const auto logprobs = expected.require<std::vector<double>>("logprobs");
  ASSERT_EQ(choice.tokens.size(), tokens.size());
  double error = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (choice.tokens[i] != tokens[i]) {
      const double margin = expected.require<std::vector<double>>("margins").at(i);
      std::cout << "token " << i << " is " << choice.tokens[i] << ", not " << tokens[i]
                << ", which led by " << margin << '\n';
      EXPECT_EQ(choice.tokens[i], expected.require<std::vector<Token>>("runners_up").at(i));
      EXPECT_LT(margin, tolerance.near_tie);
      return;
    }
    error += std::fabs(choice.logprobs[i] - logprobs[i]);
  }
  EXPECT_LT(error / static_cast<double>(choice.tokens.size()), tolerance.mean_logprob);
  if (expected.find("text")) {
    EXPECT_EQ(choice.text, expected.require<std::string>("text"));
  }
}

inline void expect_parity(Engine& engine, const std::string& file, const Tolerance& tolerance) {
  const JsonDocument document = JsonDocument::read(parity_data() / file);
  const std::vector<JsonView> cases = document.root().at("cases").items();
  std::vector<Request> requests;
  for (const JsonView& expected : cases) {
    const auto prompt = expected.require<std::string>("prompt");
    EXPECT_EQ(engine.tokenize(prompt), expected.require<std::vector<Token>>("prompt_ids"));
    requests.push_back({.prompt = prompt,
                        .max_tokens = expected.at("tokens").items().size(),
                        .ignore_eos = true,
                        .sampling = {.temperature = 0},
                        .logprobs = 0,
                        .echo = true});
  }
  ASSERT_GE(requests.size(), 2U);
  const std::vector<Result> results = engine.generate(requests);
  // With bf16 matmul inputs, one short prompt's error is mostly chance. It is then held to what
  // transformers' own bf16 gives on that prompt, and the tolerance to the mean over all.
  double total = 0;
  int scored = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    SCOPED_TRACE(cases[i].require<std::string>("prompt"));
    const double sum = summed_prompt_error(cases[i], results[i]);
    const int count = results[i].prompt_tokens - 1;
    std::cout << "prompt " << i << ": mean logprob error " << sum / count << '\n';
    EXPECT_LT(sum / count, tolerance.bf16_inputs ? cases[i].require<double>("bf16_error")
                                                 : tolerance.mean_logprob);
    total += sum;
    scored += count;
    expect_greedy_tokens(cases[i], results[i].choices.front(), tolerance);
  }
  std::cout << "all " << scored << " tokens: mean logprob error " << total / scored << '\n';
  EXPECT_LT(total / scored, tolerance.mean_logprob);
}

/// All searches run in one batch. A few may differ, if transformers met a near tie in them.
inline void expect_beam_parity(Engine& engine, const std::string& file,
                               const Tolerance& tolerance) {
  const JsonDocument document = JsonDocument::read(parity_data() / file);
  const std::vector<JsonView> cases = document.root().at("cases").items();
  std::vector<Request> requests;
  requests.reserve(cases.size());
  for (const JsonView& expected : cases)
    requests.push_back(json::parse_request(expected.at("request").text()));
  const std::vector<Result> results = engine.generate(requests);
  int equal = 0;
  int ended_early = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    SCOPED_TRACE(cases[i].at("request").text());
    std::vector<std::vector<Token>> sequences;
    std::vector<std::vector<Token>> expected;
    for (const Choice& choice : results[i].choices) sequences.push_back(choice.tokens);
    for (const JsonView& tokens : cases[i].at("sequences").items()) {
      expected.push_back(tokens.as<std::vector<Token>>());
    }
    if (sequences != expected && cases[i].require<double>("margin") < tolerance.near_tie) {
      std::cout << "a near tie: " << ::testing::PrintToString(sequences) << " for "
                << cases[i].text() << '\n';
      continue;
    }
    ASSERT_EQ(sequences, expected);
    const auto scores = cases[i].require<std::vector<double>>("scores");
    ++equal;
    for (size_t rank = 0; const Choice& choice : results[i].choices) {
      const auto length = static_cast<double>(choice.tokens.size());
      EXPECT_NEAR(choice.score.value(), scores.at(rank++),
                  tolerance.mean_logprob * std::pow(length, 1 - requests[i].length_penalty));
      ended_early += choice.finish_reason == FinishReason::stop ? 1 : 0;
    }
  }
  std::cout << equal << " of " << cases.size() << " searches are equal; " << ended_early
            << " of their sequences end early\n";
  EXPECT_GE(equal, 0.9 * static_cast<double>(cases.size()));
  EXPECT_GT(ended_early, 10);
}

}  // namespace cria::testing
