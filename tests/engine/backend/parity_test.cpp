// The whole engine against values that transformers gave; tests/data/parity has the script.

#include <nlohmann/json.hpp>

#include <cmath>
#include <iostream>

#include "cria/engine.h"
#include "cria/hub.h"
#include "cria/json.h"
#include "engine/checkpoint/model_config.h"
#include "engine/model/rope.h"
#include "tests/support/devices.h"
#include "tests/support/temp_folder.h"

namespace cria::testing {
namespace {

using Json = nlohmann::json;

/// The bundle for GPU hosts moves the data.
std::filesystem::path parity_data() {
  const char* moved = std::getenv("CRIA_TEST_DATA");
  return std::filesystem::path(moved != nullptr ? moved : CRIA_TEST_DATA) / "parity";
}

struct Tolerance {
  double mean_logprob;
  double near_tie;  ///< A lead this small may be lost to rounding.
};

double summed_prompt_error(const Json& expected, const Result& result) {
  EXPECT_EQ(result.prompt_logprobs.size(), expected["prompt_ids"].size());
  EXPECT_FALSE(result.prompt_logprobs.at(0).has_value());
  double sum = 0;
  for (size_t i = 1; const double logprob : expected["prompt_logprobs"]) {
    sum += std::fabs(result.prompt_logprobs.at(i++).value() - logprob);
  }
  return sum;
}

void expect_greedy_tokens(const Json& expected, const Choice& choice, const Tolerance& tolerance) {
  ASSERT_EQ(choice.tokens.size(), expected["tokens"].size());
  double error = 0;
  for (size_t i = 0; i < choice.tokens.size(); ++i) {
    if (choice.tokens[i] != expected["tokens"][i]) {
      std::cout << "token " << i << " is " << choice.tokens[i] << ", not " << expected["tokens"][i]
                << ", which led by " << expected["margins"][i] << '\n';
      EXPECT_EQ(choice.tokens[i], expected["runners_up"][i].get<Token>());
      EXPECT_LT(expected["margins"][i].get<double>(), tolerance.near_tie);
      return;
    }
    error += std::fabs(choice.logprobs[i] - expected["logprobs"][i].get<double>());
  }
  EXPECT_LT(error / static_cast<double>(choice.tokens.size()), tolerance.mean_logprob);
  if (expected.contains("text")) {
    EXPECT_EQ(choice.text, expected["text"].get<std::string>());
  }
}

void expect_parity(Engine& engine, const std::string& file, const Tolerance& tolerance) {
  const Json cases = Json::parse(read_file(parity_data() / file))["cases"];
  std::vector<Request> requests;
  for (const Json& expected : cases) {
    const std::string prompt = expected["prompt"];
    EXPECT_EQ(engine.tokenize(prompt), expected["prompt_ids"].get<std::vector<Token>>());
    requests.push_back({.prompt = prompt,
                        .max_tokens = expected["tokens"].size(),
                        .ignore_eos = true,
                        .sampling = {.temperature = 0},
                        .logprobs = 0,
                        .echo = true});
  }
  ASSERT_GE(requests.size(), 2U);
  const std::vector<Result> results = engine.generate(requests);
  // With bf16 matmul inputs, one short prompt's error is mostly chance. It is then held to what
  // transformers' own bf16 gives on that prompt, and the tolerance to the mean over all.
  const bool bf16_inputs = engine.info().device != "cpu" && engine.info().dtype == "bf16";
  double total = 0;
  int scored = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    SCOPED_TRACE(cases[i]["prompt"].get<std::string>());
    const double sum = summed_prompt_error(cases[i], results[i]);
    const int count = results[i].prompt_tokens - 1;
    std::cout << "prompt " << i << ": mean logprob error " << sum / count << '\n';
    EXPECT_LT(sum / count,
              bf16_inputs ? cases[i]["bf16_error"].get<double>() : tolerance.mean_logprob);
    total += sum;
    scored += count;
    expect_greedy_tokens(cases[i], results[i].choices.front(), tolerance);
  }
  std::cout << "all " << scored << " tokens: mean logprob error " << total / scored << '\n';
  EXPECT_LT(total / scored, tolerance.mean_logprob);
}

/// All searches run in one batch. A few may differ, if transformers met a near tie in them.
void expect_beam_parity(Engine& engine, const std::string& file, const Tolerance& tolerance) {
  const Json cases = Json::parse(read_file(parity_data() / file))["cases"];
  std::vector<Request> requests;
  for (const Json& expected : cases)
    requests.push_back(json::parse_request(expected["request"].dump()));
  const std::vector<Result> results = engine.generate(requests);
  int equal = 0;
  int ended_early = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    SCOPED_TRACE(cases[i]["request"].dump());
    Json sequences;
    for (const Choice& choice : results[i].choices) sequences.push_back(choice.tokens);
    if (sequences != cases[i]["sequences"] &&
        cases[i]["margin"].get<double>() < tolerance.near_tie) {
      std::cout << "a near tie: " << sequences << " for " << cases[i] << '\n';
      continue;
    }
    ASSERT_EQ(sequences, cases[i]["sequences"]);
    ++equal;
    for (size_t rank = 0; const Choice& choice : results[i].choices) {
      const auto length = static_cast<double>(choice.tokens.size());
      EXPECT_NEAR(choice.score.value(), cases[i]["scores"][rank++].get<double>(),
                  tolerance.mean_logprob * std::pow(length, 1 - requests[i].length_penalty));
      ended_early += choice.finish_reason == FinishReason::stop ? 1 : 0;
    }
  }
  std::cout << equal << " of " << cases.size() << " searches are equal; " << ended_early
            << " of their sequences end early\n";
  EXPECT_GE(equal, 0.9 * static_cast<double>(cases.size()));
  EXPECT_GT(ended_early, 10);
}

class Parity : public DeviceTest {
 protected:
  static void expect_tiny_parity(const std::string& name) {
    Engine engine(parity_data() / name, {.device = GetParam(), .kv_tokens = 512});
    EXPECT_EQ(engine.info().dtype, "f16");
    expect_parity(engine, name + ".json", {.mean_logprob = 0.005, .near_tie = 0.01});
  }

  static void expect_tiny_beam_parity(const std::string& name) {
    Engine engine(parity_data() / name, {.device = GetParam(), .kv_tokens = 2048});
    expect_beam_parity(engine, name + "_beams.json",
                       {.mean_logprob = 0.005, .near_tie = on_cuda() ? 0.01 : 0});
  }

  static void expect_real_parity(std::string_view model, const std::string& file,
                                 const Tolerance& tolerance,
                                 decltype(expect_parity) expect = expect_parity) {
    std::filesystem::path folder;
    try {
      folder = hub::resolve(model);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::download || is_set("CRIA_REQUIRE_MODEL")) throw;
      GTEST_SKIP() << error.what();
    }
    Engine engine(folder, {.device = GetParam(), .kv_tokens = 1024});
    expect(engine, file, tolerance);
  }

  /// Most of the error comes from rounding the f32 weights to f16.
  static void expect_gpt2_parity(std::string_view model, const std::string& file,
                                 decltype(expect_parity) expect = expect_parity) {
    if (!is_set("CRIA_SLOW_TESTS")) GTEST_SKIP() << "a slow test, with a download";
    expect_real_parity(model, file, {.mean_logprob = 0.015, .near_tie = on_cuda() ? 0.1 : 0.01},
                       expect);
  }
};

// make_expected.py says what each tiny model has.
TEST_P(Parity, TinyLlamaMatchesTransformers) { expect_tiny_parity("tiny_llama"); }
TEST_P(Parity, TinyLlamaWithBiasesMatchesTransformers) { expect_tiny_parity("tiny_llama_biases"); }
TEST_P(Parity, TinyMistralMatchesTransformers) { expect_tiny_parity("tiny_mistral"); }
TEST_P(Parity, TinyQwen2MatchesTransformers) { expect_tiny_parity("tiny_qwen2"); }
TEST_P(Parity, TinyQwen3MatchesTransformers) { expect_tiny_parity("tiny_qwen3"); }
TEST_P(Parity, TinyGpt2MatchesTransformers) { expect_tiny_parity("tiny_gpt2"); }

TEST_P(Parity, DefaultModelMatchesTransformers) {
  if (simulated() && !is_set("CRIA_SLOW_TESTS")) GTEST_SKIP() << "simulated, it takes minutes";
  // The GPU rounds each matmul's input to bf16; the CPU rounds only its cache, to f16.
  expect_real_parity(hub::kDefaultModel, "default_model.json",
                     {.mean_logprob = 0.03, .near_tie = on_cuda() ? 0.1 : 0.01});
}

TEST_P(Parity, RealGpt2MatchesTransformers) {
  expect_gpt2_parity("openai-community/gpt2", "gpt2.json");
}

TEST_P(Parity, RealDistilGpt2MatchesTransformers) {
  expect_gpt2_parity("distilbert/distilgpt2", "distilgpt2.json");
}

TEST_P(Parity, TinyLlamaBeamsMatchTransformers) { expect_tiny_beam_parity("tiny_llama"); }
TEST_P(Parity, TinyGpt2BeamsMatchTransformers) { expect_tiny_beam_parity("tiny_gpt2"); }

TEST_P(Parity, RealGpt2BeamsMatchTransformers) {
  expect_gpt2_parity("openai-community/gpt2", "gpt2_beams.json", expect_beam_parity);
}

CRIA_ON_BOTH_DEVICES(Parity);

TEST(ConfigParity, HeadsWindowsAndRopeAreWhatTransformersBuilds) {
  const Json cases = Json::parse(read_file(parity_data() / "configs.json"))["cases"];
  ASSERT_FALSE(cases.empty());
  const TempFolder folder;
  for (const Json& expected : cases) {
    SCOPED_TRACE(expected["config"].dump());
    folder.write("config.json", expected["config"].dump());
    const ModelConfig config = read_model_config(folder.path());
    EXPECT_EQ(config.attention.kv_heads, expected["kv_heads"].get<int>());
    for (int layer = 0; layer < config.layers; ++layer) {
      EXPECT_EQ(config.window(layer), expected["windows"][layer].get<int>());
    }
    EXPECT_NEAR(config.rope.attention_factor, expected["attention_factor"].get<double>(), 1e-12);
    const std::vector<float> frequencies = rope_frequencies(config.rope, config.attention.head_dim);
    ASSERT_EQ(frequencies.size(), expected["frequencies"].size());
    for (size_t i = 0; i < frequencies.size(); ++i) {
      // transformers works them out in fp32.
      EXPECT_NEAR(frequencies[i] / expected["frequencies"][i].get<double>(), 1, 2e-6) << i;
    }
  }
}

}  // namespace
}  // namespace cria::testing
