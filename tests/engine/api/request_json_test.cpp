// Writing requests, as a program does to save a chat.

#include <boost/json/parse.hpp>

#include <cmath>

#include "cria/json.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

constexpr const char* kEveryKey = R"({
  "messages": [
    {"role": "user", "content": "é\n\u0000", "name": "Ann"},
    {"role": "assistant", "reasoning": "Hm", "tool_calls": [{"id": "1", "name": "f", "arguments": "{}"}]},
    {"role": "assistant", "tool_calls": [{"type": "function", "function": {"name": "f"}}]},
    {"role": "tool", "content": "", "tool_call_id": "1"}],
  "chat_template_kwargs": {"a": [1]}, "max_tokens": 0, "min_tokens": 1, "stop": ["a"],
  "ignore_eos": true, "n": 2, "logprobs": 0, "echo": true, "num_beams": 2, "length_penalty": 0.1,
  "early_stopping": "never", "json_schema": {"type": "null"}, "regex": "", "grammar": "g",
  "cache_salt": "s", "cache_prompt": false, "add_special_tokens": false,
  "truncate_prompt_tokens": -1, "truncation_side": "right", "stop_token_ids": [1],
  "allowed_token_ids": [2], "bad_words": ["b"], "include_stop_str_in_output": true,
  "skip_special_tokens": false, "drop_leading_space": false, "continuations": ["a", [1]],
  "continue_final_message": true, "suffix": "",
  "tools": [{"type": "function", "function": {"name": "f", "description": "", "parameters": {}, "return": 1}}],
  "tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "required",
      "tools": [{"type": "function", "function": {"name": "f"}}]}},
  "parallel_tool_calls": false, "max_reasoning_tokens": 0, "truncate_messages": true, "priority": -1,
  "report_progress": true, "temperature": 0.7, "top_k": 0, "top_p": 1e-9, "min_p": 0.5,
  "temperature_last": false, "repetition_penalty": 1.5, "frequency_penalty": -0.5,
  "presence_penalty": 0.25, "penalty_window": 3, "no_repeat_ngram_size": 2,
  "logit_bias": {"1": false, "2": 0.5}, "seed": 18446744073709551615})";

TEST(RequestJson, EveryKeyIsWrittenAsItWasRead) {
  const boost::json::value given = boost::json::parse(kEveryKey);
  for (const std::string& key : json::request_keys())
    EXPECT_TRUE(given.as_object().contains(key) || key == "id" || key == "prompt") << key;
  EXPECT_EQ(boost::json::parse(json::format(json::parse_request(kEveryKey))), given);
}

TEST(RequestJson, DefaultsAreLeftOutAndNothingIsLostSilently) {
  EXPECT_EQ(json::format(Request()), R"({"prompt":""})");
  EXPECT_EQ(json::format(Request{.prompt = std::vector<Token>{1, 2}}), R"({"prompt":[1,2]})");
  for (const auto& [request, cause] : std::vector<std::pair<Request, std::string>>{
           {{.messages = {{"user", "\xFF"}}}, "messages: "},
           {{.sampling = {.top_p = NAN}}, "top_p: "},
           {{.json_schema = "{"}, "json_schema: "}}) {
    const auto write = [given = request] { json::format(given); };
    EXPECT_THAT(write, fails_with(ErrorCode::invalid_request, cause));
  }
}

}  // namespace
}  // namespace cria::testing
