// Every option that is out of range, NaN or unknown is an error that names it.

#include <cmath>
#include <functional>

#include "cria/json.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

TEST(Options, ABadRequestIsRefusedByName) {
  TinyModel model;
  Engine engine(model.save(), {.device = "cpu"});
  const std::pair<std::string, std::string> cases[] = {
      {R"("top_p": 1.5)", "top_p must be in (0, 1], got 1.5"},
      {R"("top_p": 0)", "top_p"},
      {R"("top_k": -1)", "top_k"},
      {R"("top_k": 2.5)", "top_k"},
      {R"("top_k": 4294967297)", "top_k"},
      {R"("min_p": 1.01)", "min_p"},
      {R"("temperature": "hot")", "temperature must be a number"},
      {R"("temperature_last": 1)", "temperature_last"},
      {R"("repetition_penalty": 0)", "repetition_penalty"},
      {R"("frequency_penalty": 1e30)", "frequency_penalty"},
      {R"("presence_penalty": -1e30)", "presence_penalty"},
      {R"("penalty_window": -1)", "penalty_window"},
      {R"("cache_salt": 1)", "cache_salt must be a string"},
      {R"("cache_salt": ")" + std::string(1025, 's') + '"', "cache_salt must be from 0 to 1024"},
      {R"("no_repeat_ngram_size": -2)", "no_repeat_ngram_size"},
      {R"("logit_bias": {"301": 1})", "logit_bias"},
      {R"("logit_bias": {"a": 1})", "logit_bias"},
      {R"("logit_bias": {"1": 1, "01": 2})", "twice"},
      {R"("logit_bias": {"1": 1e300})", "logit_bias"},
      {R"("logit_bias": [1])", "logit_bias"},
      {R"("max_tokens": -1)", "max_tokens"},
      {R"("min_tokens": 5, "max_tokens": 4)", "min_tokens"},
      {R"("stop": [""])", "stop"},
      {R"("stop": [1])", "stop"},
      {R"("stop_token_ids": [-1])", "stop_token_ids"},
      {R"("allowed_token_ids": [-1])", "allowed_token_ids"},
      {R"("bad_words": [" "])", "a bad word"},
      {R"("logit_bias": {"1": true})", "logit_bias"},
      {R"("truncate_prompt_tokens": 0)", "truncate_prompt_tokens"},
      {R"("truncation_side": "up")", "truncation_side"},
      {R"("seed": -1)", "seed"},
      {R"("n": 0)", "n must"},
      {R"("logprobs": 21)", "logprobs"},
      {R"("logprobs": -1)", "logprobs"},
      {R"("topp": 0.5)", R"(unknown key "topp")"},
      {R"("prompt": "")", "prompt is empty"},
      {R"("prompt": [1, 301])", "token id in the prompt"},
      {R"("prompt": [-1])", "token id in the prompt"},
      {R"("prompt": null)", "prompt is missing"},
      {R"("id": )" + std::string(100'000, '[') + std::string(100'000, ']'), "nests deeper"},
      {R"("top_p": 7, "top_p": 0.5)", R"("top_p" is given twice)"},
      {std::string("\"n\": 1}\0{", 9), "NUL"},
      {"oops", "invalid JSON"}};
  for (const auto& [keys, message] : cases) {
    const std::string text =
        (keys.starts_with("\"prompt") ? "{" : R"({"prompt": "Hi", )") + keys + "}";
    EXPECT_THAT([&] { engine.generate(json::parse_request(text)); },
                fails_with(ErrorCode::invalid_request, message));
  }
}

TEST(Options, NanAndBadTextAreRefusedByName) {
  TinyModel model;
  Engine engine(model.save(), {.device = "cpu"});
  const std::pair<Request, std::string> cases[] = {
      {{.prompt = "Hi", .sampling = {.temperature = NAN}}, "temperature"},
      {{.prompt = "Hi", .sampling = {.temperature = INFINITY}}, "temperature"},
      {{.prompt = "Hi", .sampling = {.top_p = NAN}}, "top_p"},
      {{.prompt = "Hi", .sampling = {.min_p = NAN}}, "min_p"},
      {{.prompt = "Hi", .sampling = {.repetition_penalty = NAN}}, "repetition_penalty"},
      {{.prompt = "Hi", .sampling = {.frequency_penalty = NAN}}, "frequency_penalty"},
      {{.prompt = "Hi", .sampling = {.presence_penalty = NAN}}, "presence_penalty"},
      {{.prompt = "Hi", .sampling = {.logit_bias = {{1, NAN}}}}, "logit_bias"},
      {{.prompt = "Hi", .stop = {"\xC3"}}, "a stop string"},
      {{.prompt = "caf\xE9"}, "UTF-8"},
      {{.prompt = std::string(17 << 20, 'a')}, "longer than 16 MiB"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { engine.generate(bad.first); },
                fails_with(ErrorCode::invalid_request, bad.second));
  }
  EXPECT_THAT([&] { return engine.detokenize(std::vector{-5}); },
              fails_with(ErrorCode::invalid_request, "no id -5"));
  const std::vector<Request> several = {greedy("Hi", 1), cases[2].first};
  EXPECT_THAT([&] { engine.generate(several); },
              fails_with(ErrorCode::invalid_request, "request 1: top_p"));
  EXPECT_EQ(engine.statistics().steps, 0);
}

/// The error that `call` throws.
Error refusal_of(const std::function<void()>& call) {
  try {
    call();
  } catch (const Error& error) {
    return error;
  }
  return {ErrorCode::internal, "nothing was refused"};
}

TEST(Options, ARefusalCarriesTheKeyAtFault) {
  TinyModel model;
  Engine engine(model.save(), {.device = "cpu", .max_batch = 4, .kv_tokens = 128});
  const std::vector<Message> chat = {{"user", "Hi"}};
  const std::pair<Request, std::string> cases[] = {
      {{.prompt = std::vector<Token>{}}, "prompt"},
      {{.prompt = std::vector<Token>{1, 301}}, "prompt"},
      {{.prompt = "caf\xE9"}, "prompt"},
      {{.prompt = "Hi", .max_tokens = -1}, "max_tokens"},
      {{.prompt = "Hi", .max_tokens = 1, .min_tokens = 2}, "min_tokens"},
      {{.prompt = "Hi", .stop = {""}}, "stop"},
      {{.prompt = "Hi", .stop = {"\xC3"}}, "stop"},
      {{.prompt = "Hi", .stop = std::vector<std::string>(257, "a")}, "stop"},
      {{.prompt = "Hi", .sampling = {.temperature = NAN}}, "temperature"},
      {{.prompt = "Hi", .sampling = {.top_k = -1}}, "top_k"},
      {{.prompt = "Hi", .sampling = {.top_p = 2}}, "top_p"},
      {{.prompt = "Hi", .sampling = {.min_p = 2}}, "min_p"},
      {{.prompt = "Hi", .sampling = {.repetition_penalty = 0}}, "repetition_penalty"},
      {{.prompt = "Hi", .sampling = {.frequency_penalty = 1e9}}, "frequency_penalty"},
      {{.prompt = "Hi", .sampling = {.presence_penalty = 1e9}}, "presence_penalty"},
      {{.prompt = "Hi", .sampling = {.no_repeat_ngram_size = -1}}, "no_repeat_ngram_size"},
      {{.prompt = "Hi", .sampling = {.logit_bias = {{301, 1}}}}, "logit_bias"},
      {{.prompt = "Hi", .sampling = {.logit_bias = {{1, NAN}}}}, "logit_bias"},
      {{.prompt = "Hi", .sampling = {.penalty_window = -1}}, "penalty_window"},
      {{.prompt = "Hi", .n = 0}, "n"},
      {{.prompt = "Hi", .logprobs = 21}, "logprobs"},
      {{.prompt = "Hi", .messages = chat}, "messages"},
      {{.prompt = "Hi", .chat_template_kwargs = "{}"}, "chat_template_kwargs"},
      {{.prompt = "Hi", .num_beams = 0}, "num_beams"},
      {{.prompt = "Hi", .num_beams = 5}, "num_beams"},
      {{.prompt = "Hi", .n = 3, .num_beams = 2}, "n"},
      {{.prompt = "Hi", .sampling = {.temperature = 1}, .num_beams = 2}, "temperature"},
      {{.prompt = "Hi", .sampling = {.top_k = 2}, .num_beams = 2}, "top_k"},
      {{.prompt = "Hi", .max_tokens = 100, .num_beams = 4}, "max_tokens"},
      {{.prompt = "Hi", .length_penalty = 2}, "length_penalty"},
      {{.prompt = "Hi", .early_stopping = EarlyStopping::never}, "early_stopping"},
      {{.prompt = "Hi", .json_schema = "{"}, "json_schema"},
      {{.prompt = "Hi", .regex = "("}, "regex"},
      {{.prompt = "Hi", .grammar = "root"}, "grammar"},
      {{.prompt = "Hi", .json_schema = "{}", .regex = "a"}, "regex"},
      {{.prompt = "Hi", .cache_salt = std::string(1025, 's')}, "cache_salt"}};
  for (const auto& bad : cases) {
    const Error error = refusal_of([&] { engine.generate(bad.first); });
    EXPECT_EQ(error.code(), ErrorCode::invalid_request) << error.what();
    EXPECT_EQ(error.parameter(), bad.second) << error.what();
    EXPECT_FALSE(error.context_overflow().has_value()) << error.what();
  }

  const auto explaining = [&](const Request& request, int count) {
    return std::string(refusal_of([&] { (void)engine.explain(request, count); }).parameter());
  };
  EXPECT_EQ(explaining({.prompt = "Hi"}, 0), "count");
  EXPECT_EQ(explaining({.prompt = "Hi", .num_beams = 2}, 1), "num_beams");
  EXPECT_EQ(explaining({.prompt = "Hi", .max_tokens = 0}, 1), "max_tokens");
  EXPECT_EQ(explaining({.prompt = std::vector<Token>(engine.info().max_context, 5)}, 1), "prompt");

  const std::pair<EngineOptions, std::string> options[] = {{{.max_batch = 0}, "max_batch"},
                                                           {{.max_context = 513}, "max_context"}};
  for (const auto& bad : options) {
    EXPECT_EQ(refusal_of([&] { Engine(model.folder.path(), bad.first); }).parameter(), bad.second);
  }
}

TEST(Options, APromptThatIsTooLongCarriesBothSizes) {
  TinyModel model;
  Engine engine(model.save(), {.device = "cpu", .max_context = 32});
  const std::vector<Request> requests = {{.prompt = std::vector<Token>(33, 5)}};
  for (const Error& error : {refusal_of([&] { engine.generate(requests[0]); }),
                             refusal_of([&] { engine.generate(requests); })}) {
    EXPECT_EQ(error.code(), ErrorCode::invalid_request);
    EXPECT_EQ(error.parameter(), "prompt");
    EXPECT_THAT(error.context_overflow(), ::testing::Optional(::testing::FieldsAre(33, 32)));
  }
}

TEST(Options, ABadEngineOptionIsRefusedByName) {
  TinyModel model;
  model.save();
  const std::pair<EngineOptions, std::string> cases[] = {
      {{.device = "gpu"}, "device"},         {{.device = "cuda:x"}, "device"},
      {{.dtype = "int8"}, "dtype"},          {{.max_batch = 0}, "max_batch"},
      {{.max_context = 513}, "max_context"}, {{.kv_tokens = -1}, "kv_tokens"},
      {{.max_queue = 0}, "max_queue"},       {{.threads = -1}, "threads"}};
  for (const auto& bad : cases) {
    EXPECT_THAT([&] { return Engine(model.folder.path(), bad.first); },
                fails_with(ErrorCode::invalid_option, bad.second));
  }
  EXPECT_THAT([&] { return Engine(model.folder.path(), {.device = "cuda:99"}); },
              fails_with(ErrorCode::device, "cannot use cuda:99"));
}

TEST(Json, ReadsEveryKey) {
  std::string id;
  const Request request = json::parse_request(
      R"({"id": {"a": 1}, "prompt": [4, 5], "max_tokens": 9.0, "min_tokens": 2, "stop": "x",
          "ignore_eos": true, "temperature": 0.1, "top_k": 3, "top_p": 0.2, "min_p": 0.3,
          "temperature_last": true, "repetition_penalty": 1.4, "frequency_penalty": 0.5,
          "presence_penalty": 0.6, "no_repeat_ngram_size": 7, "logit_bias": {"8": -1},
          "seed": 18446744073709551615, "n": 4, "logprobs": 0, "echo": true, "num_beams": 5,
          "length_penalty": 1.5, "early_stopping": "never", "json_schema": {"b": 1, "a": 2},
          "regex": "r", "grammar": "g", "penalty_window": 11, "cache_salt": "s",
          "cache_prompt": false, "add_special_tokens": false, "truncate_prompt_tokens": 12,
          "truncation_side": "right", "stop_token_ids": [13], "allowed_token_ids": [14],
          "bad_words": ["w"], "include_stop_str_in_output": true, "skip_special_tokens": false,
          "drop_leading_space": true})",
      &id);
  using ::testing::ElementsAre;
  using ::testing::FieldsAre;
  EXPECT_EQ(id, R"({"a":1})");
  EXPECT_THAT(std::get<std::vector<Token>>(request.prompt), ElementsAre(4, 5));
  EXPECT_THAT(std::tie(request.max_tokens, request.min_tokens, request.stop, request.ignore_eos,
                       request.n, request.logprobs, request.echo),
              FieldsAre(9, 2, ElementsAre("x"), true, 4, 0, true));
  EXPECT_THAT(request.sampling,
              FieldsAre(0.1, 3, 0.2, 0.3, true, 1.4, 0.5, 0.6, 7,
                        ElementsAre(std::pair<const Token, double>(8, -1)), UINT64_MAX, 11));
  EXPECT_THAT(std::tie(request.num_beams, request.length_penalty, request.early_stopping,
                       request.json_schema, request.regex, request.grammar, request.cache_salt),
              FieldsAre(5, 1.5, EarlyStopping::never, R"({"b":1,"a":2})", "r", "g", "s"));
  EXPECT_THAT(
      std::tie(request.cache_prompt, request.add_special_tokens, request.truncate_prompt_tokens,
               request.truncation_side, request.stop_token_ids, request.allowed_token_ids,
               request.bad_words, request.include_stop_str_in_output, request.skip_special_tokens,
               request.drop_leading_space),
      FieldsAre(false, false, 12, TruncationSide::right, ElementsAre(13), ElementsAre(14),
                ElementsAre("w"), true, false, true));
  EXPECT_THAT(json::request_keys(), ::testing::IsSupersetOf({"id", "prompt", "bad_words", "seed"}));
}

TEST(Json, ARefusalIsAMessagesText) {
  const Request request = json::parse_request(R"({"messages": [
      {"role": "assistant", "content": [{"type": "refusal", "refusal": "a"}, "b",
                                        {"type": "output_text", "text": "c"}]},
      {"role": "assistant", "content": null, "refusal": "d"}]})");
  EXPECT_EQ(request.messages[0].content, "a\nb\nc");
  EXPECT_EQ(request.messages[1].content, "d");
}

TEST(Json, ReadsEveryEngineOption) {
  const EngineOptions read = json::parse_options(
      R"({"device": "cpu", "dtype": "f16", "max_batch": 1, "max_context": 2, "kv_tokens": 3,
          "memory_budget": 5000000000, "prefix_cache": false, "max_step_tokens": 4, "max_queue": 5,
          "threads": 6, "reproducible": true, "draft": "lookup", "draft_tokens": 7,
          "cache_share": 0.5, "quantize": "int4", "activations": "f32", "kv_dtype": "int8"})");
  EXPECT_EQ(read.kv_dtype, "int8");
  EXPECT_THAT(
      std::tie(read.device, read.dtype, read.max_batch, read.max_context, read.kv_tokens,
               read.memory_budget, read.prefix_cache, read.max_step_tokens, read.max_queue,
               read.threads, read.reproducible, read.draft, read.draft_tokens, read.cache_share),
      ::testing::FieldsAre("cpu", "f16", 1, 2, 3, 5'000'000'000U, false, 4, 5, 6, true, "lookup", 7,
                           0.5));
  EXPECT_THAT(std::tie(read.quantize, read.activations), ::testing::FieldsAre("int4", "f32"));
  EXPECT_THAT([] { json::parse_options(R"({"thread": 1})"); },
              fails_with(ErrorCode::invalid_option, R"(unknown key "thread")"));
}

TEST(Json, WritesResultsAndErrors) {
  const Result result{.choices = {{" é\n", {6016}, FinishReason::length, {-2.1F}, {{{7, -0.5F}}}}},
                      .seed = 7,
                      .prompt_tokens = 2,
                      .prompt_logprobs = {std::nullopt, -7.3F},
                      .prompt_top_logprobs = {{}, {{9, -1.5F}}},
                      .timings = {0.1, 0.25, 1.5}};
  EXPECT_EQ(json::format(result, "5"),
            R"({"id":5,"choices":[{"text":" é\n","tokens":[6016],"finish_reason":"length",)"
            R"("logprobs":[-2.1],"top_logprobs":[[{"token":7,"logprob":-0.5}]]}],"seed":7,)"
            R"("prompt_tokens":2,"cached_tokens":0,"prompt_logprobs":[null,-7.3],)"
            R"("prompt_top_logprobs":[[],[{"token":9,"logprob":-1.5}]],)"
            R"("timings":{"queue_seconds":0.1,"first_token_seconds":0.25,"total_seconds":1.5}})");
  EXPECT_EQ(json::format(Error(ErrorCode::invalid_request, "no \xFF")),
            "{\"error\":{\"code\":\"invalid_request\",\"message\":\"no \uFFFD\"}}");
}

}  // namespace
}  // namespace cria::testing
