#include "cria/c_api.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>

#include "cria/json.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

using Value = boost::json::value;
using ::testing::HasSubstr;

constexpr const char* kRequest =
    R"({"id": "a", "prompt": "Hi", "max_tokens": 9, "ignore_eos": true, "seed": 1, "logprobs": 1})";
constexpr const char* kEndless = R"({"prompt": "Hi", "ignore_eos": true, "n": 1000})";

/// Null stays null.
Value take(char* text) {
  const std::unique_ptr<char, decltype(&cria_free)> owned(text, cria_free);
  return text != nullptr ? boost::json::parse(text) : Value();
}

class CApi : public ::testing::Test {
 protected:
  TinyModel model;
  std::unique_ptr<cria_engine, decltype(&cria_engine_close)> engine{
      cria_engine_open(model.save().c_str(), R"({"device": "cpu", "max_batch": 2})", nullptr),
      cria_engine_close};
  char* error = nullptr;
};

TEST_F(CApi, ABatchReportsItsProgressAndMayBeCancelled) {
  const char* requests[] = {kRequest, kEndless};
  const auto stop_after_one = [](const char* event, void*) {
    return boost::json::parse(event).at("done") == 1 ? 1 : 0;
  };
  const Value results =
      take(cria_generate_batch(engine.get(), requests, 2, stop_after_one, nullptr, &error));
  EXPECT_EQ(results.at(0).at("id"), "a");
  EXPECT_EQ(results.at(0).at("choices").at(0).at("finish_reason"), "length");
  EXPECT_EQ(results.at(1).at("choices").at(999).at("finish_reason"), "cancelled");

  requests[1] = R"({"prompt": "Hi", "top_p": true})";
  EXPECT_EQ(cria_generate_batch(engine.get(), requests, 2, nullptr, nullptr, &error), nullptr);
  EXPECT_THAT(take(error).at("error").at("message").as_string().c_str(),
              HasSubstr("request 1: top_p"));
}

TEST_F(CApi, ABatchMayBeCancelledWhileTheQueueIsFull) {
  engine.reset(cria_engine_open(model.folder.path().c_str(),
                                R"({"device": "cpu", "max_batch": 2, "max_queue": 1})", nullptr));
  const std::unique_ptr<cria_stream, decltype(&cria_stream_close)> ahead(
      cria_submit(engine.get(), kEndless, nullptr), cria_stream_close);
  const char* requests[] = {kRequest};
  const auto stop = [](const char*, void*) { return 1; };
  const Value results = take(cria_generate_batch(engine.get(), requests, 1, stop, nullptr, &error));
  EXPECT_EQ(results.at(0).at("choices").at(0).at("finish_reason"), "cancelled");
  EXPECT_EQ(take(cria_engine_status(engine.get(), nullptr)).at("unfinished_requests"), 1);
}

TEST_F(CApi, AWatchedLoadMayBeCancelled) {
  const auto stop = [](const char*, void*) { return 1; };
  EXPECT_EQ(cria_engine_open_watched(model.folder.path().c_str(), R"({"device": "cpu"})", stop,
                                     nullptr, &error),
            nullptr);
  EXPECT_EQ(take(error).at("error").at("code"), "cancelled");
}

TEST_F(CApi, ATokenizerOutlivesItsEngine) {
  const std::unique_ptr<cria_tokenizer, decltype(&cria_tokenizer_close)> tokenizer(
      cria_engine_tokenizer(engine.get(), nullptr), cria_tokenizer_close);
  engine.reset();
  const int32_t ids[] = {'a', 0, 'b'};
  EXPECT_EQ(take(cria_tokenizer_detokenize(tokenizer.get(), ids, 3, 1, nullptr)),
            Value(std::string_view("a\0b", 3)));
  EXPECT_EQ(take(cria_tokenizer_tokenize_plain(tokenizer.get(), "<eos>", 5, nullptr)),
            boost::json::parse("[60, 101, 111, 115, 62]"));
  EXPECT_EQ(take(cria_tokenizer_tokenize_plain(tokenizer.get(), "a\0b", 3, nullptr)),
            Value({97, 0, 98}));
}

TEST_F(CApi, GivesWhatTheCppApiGives) {
  Request request = greedy("Hi", 9);
  request.sampling = {.seed = 1};
  const Choice expected =
      Engine(model.folder.path(), {.device = "cpu"}).generate(request).choices[0];

  std::string text;
  const auto append = [](const char* delta, void* to) {
    *static_cast<std::string*>(to) += boost::json::parse(delta).at("text").as_string();
    return 0;
  };
  const Value result = take(cria_generate(engine.get(), kRequest, append, &text, &error));
  EXPECT_EQ(error, nullptr);
  EXPECT_EQ(result.at("id"), "a");
  EXPECT_EQ(result.at("choices").at(0).at("tokens"), boost::json::value_from(expected.tokens));
  EXPECT_EQ(text, expected.text);
  Value again = take(cria_generate(engine.get(), kRequest, nullptr, nullptr, nullptr));
  again.at("timings") = result.at("timings");
  EXPECT_EQ(again, result);
  EXPECT_EQ(take(cria_tokenize(engine.get(), "Hi", nullptr)), boost::json::parse("[72, 105]"));
  EXPECT_EQ(take(cria_engine_info(engine.get(), nullptr)).at("vocab_size"), 301);
  EXPECT_EQ(take(cria_engine_statistics(engine.get(), nullptr)).at("generated_tokens"), 18);
}

TEST_F(CApi, TakesACacheSalt) {
  const auto cached = [&](const char* salt) -> Value {
    const Value request{{"prompt", std::string(20, 'a')}, {"max_tokens", 1}, {"cache_salt", salt}};
    return take(cria_generate(engine.get(), boost::json::serialize(request).c_str(), nullptr,
                              nullptr, nullptr))
        .at("cached_tokens");
  };
  EXPECT_EQ(Value({cached("ann"), cached("bob"), cached("ann")}), Value({0, 0, 16}));
}

TEST_F(CApi, AStreamIsReadToItsEnd) {
  cria_stream* stream = cria_submit(engine.get(), kRequest, nullptr);
  EXPECT_EQ(cria_stream_wait(stream, INT32_MAX), 1);
  std::vector<Value> deltas;
  while (char* delta = cria_stream_next(stream, &error)) deltas.push_back(take(delta));
  EXPECT_EQ(error, nullptr);
  const Value choice = take(cria_stream_result(stream, nullptr)).at("choices").at(0);
  cria_stream_close(stream);

  ASSERT_EQ(deltas.size(), 9U);
  EXPECT_EQ(deltas[4].at("top_logprobs").at(0), choice.at("top_logprobs").at(4));
  EXPECT_EQ(deltas[7].at("finish_reason"), nullptr);
  EXPECT_EQ(deltas[8].at("finish_reason"), "length");
}

TEST_F(CApi, CancelsByCallbackByCallAndByClosing) {
  const auto last_reason = [](char* result) -> Value {
    return take(result).at("choices").as_array().back().at("finish_reason");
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

TEST_F(CApi, AnErrorNamesTheKeyAtFault) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"prompt": "Hi", "top_p": 2})", "top_p"},
      {R"({"prompt": "Hi", "top_p": "high"})", "top_p"},
      {R"({"prompt": "Hi", "topp": 1})", "topp"},
      {R"({"prompt": "Hi", "stop": ["a", 1]})", "stop[1]"},
      {R"({"max_tokens": 1})", "prompt"},
      {R"({"messages": [{"role": "user", "content": ""}, {"role": 1}]})", "messages[1].role"},
      {R"({"messages": [{"role": "user", "content": "Hi"}]})", "messages"}};
  for (const auto& [request, parameter] : cases) {
    EXPECT_EQ(cria_submit(engine.get(), request, &error), nullptr);
    EXPECT_EQ(take(error).at("error").at("parameter"), parameter) << request;
  }
  EXPECT_EQ(cria_submit(engine.get(), "{", &error), nullptr);
  EXPECT_FALSE(take(error).at("error").as_object().contains("parameter"));
}

TEST_F(CApi, AnErrorGivesTheSizesOfAPromptThatIsTooLong) {
  const Value max_context = take(cria_engine_info(engine.get(), nullptr)).at("max_context");
  const std::string request = R"({"prompt": ")" + std::string(9000, 'a') + R"("})";
  EXPECT_EQ(cria_submit(engine.get(), request.c_str(), &error), nullptr);
  EXPECT_EQ(take(error).at("error").at("context_overflow"),
            Value({{"prompt_tokens", 9000}, {"max_context", max_context}}));
}

TEST_F(CApi, GivesTheEnginesStatus) {
  EXPECT_EQ(take(cria_engine_status(engine.get(), nullptr)),
            Value({{"ok", true}, {"unfinished_requests", 0}}));
  EXPECT_EQ(json::format(Status{.error = Error(ErrorCode::device, "lost")}),
            R"({"ok":false,"unfinished_requests":0,"error":{"code":"device","message":"lost"}})");
}

TEST_F(CApi, AFailureIsNullAndAnErrorObject) {
  EXPECT_EQ(cria_engine_open("absent", nullptr, &error), nullptr);
  EXPECT_EQ(take(error).at("error").at("code"), "not_found");
  EXPECT_EQ(cria_engine_open(model.folder.path().c_str(), R"({"max_batch": 0})", &error), nullptr);
  EXPECT_EQ(take(error).at("error").at("code"), "invalid_option");
  EXPECT_EQ(cria_submit(engine.get(), R"({"id": 7, "prompt": "Hi", "top_p": 2})", &error), nullptr);
  EXPECT_EQ(take(error).at("id"), 7);
  EXPECT_EQ(cria_generate(nullptr, kRequest, nullptr, nullptr, &error), nullptr);
  EXPECT_THAT(boost::json::serialize(take(error)), HasSubstr("engine is NULL"));
  EXPECT_EQ(cria_stream_next(nullptr, nullptr), nullptr);

  const auto give_up = [](const char*, void*) -> int { throw std::runtime_error("mine"); };
  EXPECT_EQ(cria_generate(engine.get(), kEndless, give_up, nullptr, &error), nullptr);
  EXPECT_EQ(take(error).at("error").at("message"), "mine");
  EXPECT_EQ(take(cria_generate(engine.get(), kRequest, nullptr, nullptr, &error)).at("id"), "a");
}

}  // namespace
}  // namespace cria::testing
