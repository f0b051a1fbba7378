#include "cria/c_api.h"

#include <nlohmann/json.hpp>

#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

using Json = nlohmann::json;
using ::testing::HasSubstr;

constexpr const char* kRequest =
    R"({"id": "a", "prompt": "Hi", "max_tokens": 9, "ignore_eos": true, "seed": 1, "logprobs": 1})";
constexpr const char* kEndless = R"({"prompt": "Hi", "ignore_eos": true, "n": 1000})";

/// Null stays null.
Json take(char* text) {
  const std::unique_ptr<char, decltype(&cria_free)> owned(text, cria_free);
  return text != nullptr ? Json::parse(text) : Json();
}

class CApi : public ::testing::Test {
 protected:
  TinyModel model;
  std::unique_ptr<cria_engine, decltype(&cria_engine_close)> engine{
      cria_engine_open(model.save().c_str(), R"({"device": "cpu", "max_batch": 2})", nullptr),
      cria_engine_close};
  char* error = nullptr;
};

TEST_F(CApi, GivesWhatTheCppApiGives) {
  Request request = greedy("Hi", 9);
  request.sampling = {.seed = 1};
  const Choice expected =
      Engine(model.folder.path(), {.device = "cpu"}).generate(request).choices[0];

  std::string text;
  const auto append = [](const char* delta, void* to) {
    *static_cast<std::string*>(to) += Json::parse(delta)["text"].get<std::string>();
    return 0;
  };
  const Json result = take(cria_generate(engine.get(), kRequest, append, &text, &error));
  EXPECT_EQ(error, nullptr);
  EXPECT_EQ(result["id"], "a");
  EXPECT_EQ(result["choices"][0]["tokens"], Json(expected.tokens));
  EXPECT_EQ(text, expected.text);
  EXPECT_EQ(take(cria_generate(engine.get(), kRequest, nullptr, nullptr, nullptr)), result);
  EXPECT_EQ(take(cria_tokenize(engine.get(), "Hi", nullptr)), Json({'H', 'i'}));
  EXPECT_EQ(take(cria_tokenize_plain(engine.get(), "<eos>", nullptr)),
            Json({'<', 'e', 'o', 's', '>'}));
  EXPECT_EQ(take(cria_engine_info(engine.get(), nullptr))["vocab_size"], 301);
  EXPECT_EQ(take(cria_engine_statistics(engine.get(), nullptr))["generated_tokens"], 18);
}

TEST_F(CApi, TakesACacheSalt) {
  const auto cached = [&](const char* salt) {
    const Json request{{"prompt", std::string(20, 'a')}, {"max_tokens", 1}, {"cache_salt", salt}};
    return take(cria_generate(engine.get(), request.dump().c_str(), nullptr, nullptr, nullptr))
        .at("cached_tokens");
  };
  EXPECT_EQ(Json({cached("ann"), cached("bob"), cached("ann")}), Json({0, 0, 16}));
}

TEST_F(CApi, AStreamIsReadToItsEnd) {
  cria_stream* stream = cria_submit(engine.get(), kRequest, nullptr);
  EXPECT_EQ(cria_stream_wait(stream, INT32_MAX), 1);
  std::vector<Json> deltas;
  while (char* delta = cria_stream_next(stream, &error)) deltas.push_back(take(delta));
  EXPECT_EQ(error, nullptr);
  const Json choice = take(cria_stream_result(stream, nullptr))["choices"][0];
  cria_stream_close(stream);

  ASSERT_EQ(deltas.size(), 9U);
  EXPECT_EQ(deltas[4]["top_logprobs"][0], choice["top_logprobs"][4]);
  EXPECT_EQ(deltas[7]["finish_reason"], nullptr);
  EXPECT_EQ(deltas[8]["finish_reason"], "length");
}

TEST_F(CApi, CancelsByCallbackByCallAndByClosing) {
  const auto last_reason = [](char* result) {
    return take(result)["choices"].back()["finish_reason"];
  };
  const auto refuse = [](const char*, void*) { return 1; };
  EXPECT_EQ(last_reason(cria_generate(engine.get(), kEndless, refuse, nullptr, nullptr)),
            "cancelled");
  for (const bool close : {false, true}) {
    cria_stream* stream = cria_submit(engine.get(), kEndless, nullptr);
    close ? engine.reset() : cria_stream_cancel(stream);
    EXPECT_EQ(last_reason(cria_stream_result(stream, nullptr)), "cancelled");
    cria_stream_close(stream);
  }
}

TEST_F(CApi, AFailureIsNullAndAnErrorObject) {
  EXPECT_EQ(cria_engine_open("absent", nullptr, &error), nullptr);
  EXPECT_EQ(take(error)["error"]["code"], "not_found");
  EXPECT_EQ(cria_engine_open(model.folder.path().c_str(), R"({"max_batch": 0})", &error), nullptr);
  EXPECT_EQ(take(error)["error"]["code"], "invalid_option");
  EXPECT_EQ(cria_submit(engine.get(), R"({"id": 7, "prompt": "Hi", "top_p": 2})", &error), nullptr);
  EXPECT_EQ(take(error)["id"], 7);
  EXPECT_EQ(cria_generate(nullptr, kRequest, nullptr, nullptr, &error), nullptr);
  EXPECT_THAT(take(error).dump(), HasSubstr("engine is NULL"));
  EXPECT_EQ(cria_stream_next(nullptr, nullptr), nullptr);

  const auto give_up = [](const char*, void*) -> int { throw std::runtime_error("mine"); };
  EXPECT_EQ(cria_generate(engine.get(), kEndless, give_up, nullptr, &error), nullptr);
  EXPECT_EQ(take(error)["error"]["message"], "mine");
  EXPECT_EQ(take(cria_generate(engine.get(), kRequest, nullptr, nullptr, &error))["id"], "a");
}

}  // namespace
}  // namespace cria::testing
