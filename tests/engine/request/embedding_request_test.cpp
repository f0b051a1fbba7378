// What an embedding request may say, from C++, JSON and C.

#include <boost/json/parse.hpp>

#include "cria/c_api.h"
#include "cria/json.h"
#include "tests/engine/embedding_test.h"

namespace cria::testing {
namespace {

class EmbeddingRequests : public ::testing::Test {
 protected:
  static constexpr Token kStart = 256;
  static constexpr Token kEnd = 257;

  void expect_refusal(const std::string& request, std::string_view parameter,
                      const std::string& words) {
    try {
      engine.embed(json::parse_embedding_request(request));
      ADD_FAILURE() << request << " was taken";
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::invalid_request) << request;
      EXPECT_EQ(error.parameter(), parameter) << request;
      EXPECT_THAT(error.what(), ::testing::HasSubstr(words));
    }
  }

  EmbeddingVariant variant{"last"};
  Engine engine = variant.open();
};

TEST_F(EmbeddingRequests, AFaultIsRefusedByItsKey) {
  expect_refusal(R"({})", "input", "input is missing");
  expect_refusal(R"({"input": "a", "pooling": "mean"})", "pooling", "unknown key");
  expect_refusal(R"({"input": ["a", true]})", "input[1]", "string");
  expect_refusal(R"({"input": ["a", []]})", "input[1]", "no token");
  expect_refusal(R"({"input": [[1], [258]]})", "input[1]", "from 0 to 257, got 258");
  expect_refusal(R"({"input": [1], "prompt_name": "query"})", "input", "ids");
  expect_refusal(R"({"input": "a", "dimensions": 0})", "dimensions", "from 1 to 40");
  expect_refusal(R"({"input": "a", "dimensions": 41})", "dimensions", "from 1 to 40");
  expect_refusal(R"({"input": "a", "prompt_name": "q"})", "prompt_name", "document, query, topic");
  expect_refusal(R"({"input": "a", "prompt_name": "query", "prompt": ""})", "prompt", "not both");
  EXPECT_THAT([&] { engine.embed({.input = {"a", "ab\xff"}, .prompt_name = "query"}); },
              fails_with(ErrorCode::invalid_request, "input[1]"));
  EXPECT_EQ(engine.statistics().steps, 0);
}

TEST_F(EmbeddingRequests, ATextPastTheContextIsRefusedUnlessItMayBeCut) {
  const std::string fits(174, 'a');
  const Embeddings whole = engine.embed({.input = {fits}});
  EXPECT_EQ(whole.prompt_tokens, 176);
  try {
    engine.embed({.input = {"a", fits + "b"}});
    ADD_FAILURE();
  } catch (const Error& error) {
    EXPECT_EQ(error.parameter(), "input[1]");
    EXPECT_EQ(error.context_overflow().value_or(ContextOverflow{}).prompt_tokens, 177);
  }
  const Embeddings cut = engine.embed({.input = {fits, fits + "b"}, .truncate = true});
  EXPECT_EQ(cut.vectors, std::vector(2, whole.vectors[0]));
  EXPECT_EQ(cut.truncated, std::vector{1});
}

TEST_F(EmbeddingRequests, IdsAreTakenAsTheyAre) {
  const std::vector<Token> ids = engine.tokenize("hello");
  ASSERT_EQ(ids.front(), kStart);
  ASSERT_EQ(ids.back(), kEnd);
  const Embeddings found =
      engine.embed({.input = {"hello", ids, std::vector(ids.begin(), ids.end() - 1)}});
  EXPECT_EQ(found.vectors[1], found.vectors[0]);
  EXPECT_NE(found.vectors[2], found.vectors[0]);
  EXPECT_EQ(engine.embed({}).vectors.size(), 0);
}

TEST_F(EmbeddingRequests, OnlyRequestsWithOneSaltSharePages) {
  const std::string text(40, 'a');
  EXPECT_EQ(engine.embed({.input = {text}, .cache_salt = "one"}).cached_tokens, 0);
  EXPECT_EQ(engine.embed({.input = {text}, .cache_salt = "two"}).cached_tokens, 0);
  EXPECT_EQ(engine.embed({.input = {text}, .cache_salt = "one"}).cached_tokens, 32);
}

TEST_F(EmbeddingRequests, AStreamReportsEachTextAndCanBeCancelled) {
  EmbeddingStream stream = engine.submit_embedding({.input = {"a", "b", "c"}});
  std::vector<int> done;
  for (const Delta& delta : stream) done.push_back(delta.index);
  EXPECT_THAT(done, ::testing::UnorderedElementsAre(0, 1, 2));
  EXPECT_EQ(stream.result().vectors.size(), 3);

  const std::vector<TextOrTokens> many(100'000, std::vector<Token>(15, 1));
  EmbeddingStream endless = engine.submit_embedding({.input = many});
  endless.cancel();
  EXPECT_THAT([&] { endless.result(); }, fails_with(ErrorCode::cancelled, "cancelled"));
  EXPECT_EQ(engine.status().unfinished_requests, 0);
}

TEST_F(EmbeddingRequests, AModelEitherEmbedsOrGenerates) {
  EXPECT_THAT([&] { engine.generate(greedy("a", 1)); },
              fails_with(ErrorCode::invalid_request, "is an embedding model"));
  EXPECT_THAT([&] { std::ignore = variant.open({.device = "cpu", .draft = "lookup"}); },
              fails_with(ErrorCode::invalid_option, "no draft"));
  const std::filesystem::path generating = test_data() / "parity/tiny_mistral";
  EXPECT_THAT([&] { Engine(generating, {.device = "cpu"}).embed({.input = {"a"}}); },
              fails_with(ErrorCode::invalid_request, "not an embedding model"));
  EXPECT_THAT([&] { Engine(generating, {.device = "cpu", .draft = variant.folder.path()}); },
              fails_with(ErrorCode::invalid_option, "is an embedding model"));
}

TEST_F(EmbeddingRequests, CGivesWhatCppGives) {
  const auto parsed = [](char* text) {
    const std::unique_ptr<char, decltype(&cria_free)> owned(text, cria_free);
    return boost::json::parse(text);
  };
  const std::unique_ptr<cria_engine, decltype(&cria_engine_close)> handle(
      cria_engine_open(variant.folder.path().c_str(), R"({"device": "cpu"})", nullptr),
      cria_engine_close);
  EXPECT_EQ(parsed(cria_engine_info(handle.get(), nullptr)).at("embedding"), boost::json::parse(R"({
      "dimensions": 40, "pooling": "last", "normalize": true,
      "prompts": {"document": "", "query": "Instruct: find it\nQuery: ", "topic": "Topic: "}})"));

  const auto result = parsed(cria_embed(handle.get(), R"({"id": 7, "input": "hi"})", nullptr));
  std::vector<float> vector;
  for (const auto& value : result.at("vectors").at(0).as_array()) {
    vector.push_back(value.to_number<float>());
  }
  EXPECT_EQ(vector, engine.embed({.input = {"hi"}}).vectors[0]);
  EXPECT_EQ(result.at("id"), 7);
  EXPECT_EQ(result.at("prompt_tokens"), 4);
  const std::unique_ptr<cria_stream, decltype(&cria_stream_close)> stream(
      cria_submit_embedding(handle.get(), R"({"id": 7, "input": "hi"})", nullptr),
      cria_stream_close);
  EXPECT_EQ(parsed(cria_stream_result(stream.get(), nullptr)), result);

  char* error = nullptr;
  EXPECT_EQ(cria_embed(handle.get(), R"({"input": "hi", "dimensions": 0})", &error), nullptr);
  EXPECT_EQ(parsed(error).at("error").at("parameter"), "dimensions");
}

}  // namespace
}  // namespace cria::testing
