// Tools and reasoning through the engine. tests/engine/output has how replies are parsed.

#include <boost/json/parse.hpp>

#include <set>

#include "cria/json.h"
#include "tests/engine/engine_test.h"
#include "tests/engine/output/scripted_chat.h"
#include "tests/support/test_data.h"

namespace cria::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Request with_tools(int max_tokens) {
  return {.max_tokens = max_tokens,
          .sampling = {.temperature = 1, .seed = 1},
          .messages = {{"user", "Hi"}},
          .tools = {{"f", "", R"({"properties": {"n": {"enum": [1, "a"]}}, "required": ["n"]})"},
                    {"g"}}};
}

void use_template(TinyModel& model, const std::string& name) {
  model.folder.write("chat_template.jinja",
                     text_of_file(test_data() / "chat/calls" / (name + ".jinja")));
  model.save();
  model.patch("config.json", R"({"max_position_embeddings": 1024})");
}

void expect_valid_calls(const Choice& choice) {
  const boost::json::value allowed =
      boost::json::parse(R"([{"f": {"n": 1}}, {"f": {"n": "a"}}, {"g": {}}])");
  for (const ToolCall& call : choice.tool_calls) {
    boost::json::value arguments = boost::json::parse(call.arguments);
    // 1.0 and 1e0 are 1 too.
    if (auto* number = arguments.as_object().if_contains("n"); number != nullptr && *number == 1.0)
      *number = 1;
    EXPECT_THAT(allowed.as_array(),
                ::testing::Contains(boost::json::object{{call.name, arguments}}))
        << call.arguments;
  }
}

class Calling : public EngineTest {};
CRIA_ON_BOTH_DEVICES(Calling);

TEST_P(Calling, TheTokenAfterAnOpenerIsMaskedAndDeltasJoinUp) {
  model.folder.write("chat_template.jinja",
                     "{{ tools[0].function.description }}{% for m in messages %}{{ m.content }}"
                     "{% for call in m.tool_calls %}<c>{{ call.function.name }}"
                     "{{ call.function.arguments | tojson }}{% endfor %}<eos>{% endfor %}");
  model.folder.write("tokenizer_config.json",
                     R"({"added_tokens_decoder": {"257": {"content": "<c>", "special": true}}})");
  model.tokenizer_size = 257;
  Request request = with_tools(30);
  request.sampling.logit_bias = {{257, 100}, {' ', -100}};
  Choice joined;
  const auto join = [&](const Delta& delta) {
    for (const ToolCall& call : delta.tool_calls) joined.tool_calls.push_back(call);
    return true;
  };
  const Choice choice = open().generate(request, join).choices[0];
  EXPECT_GE(choice.tool_calls.size(), 2);
  EXPECT_EQ(choice.text, "");
  EXPECT_EQ(choice.finish_reason, FinishReason::length);
  EXPECT_EQ(joined.tool_calls, choice.tool_calls);
  expect_valid_calls(choice);
}

class Tools : public ::testing::Test {
 protected:
  Engine open(const std::string& name, EngineOptions options = {}) {
    use_template(model, name);
    options.device = "cpu";
    options.threads = 1;
    options.reproducible = true;
    return Engine(model.folder.path(), options);
  }

  std::string rendered(const std::string& name, const std::string& json) {
    use_template(model, name);
    return Tokenizer(model.folder.path()).render_chat(json::parse_request(json)).text;
  }

  TinyModel model;
};

TEST_F(Tools, ARandomModelMakesOnlyValidCallsWithOrWithoutDrafts) {
  for (const char* name :
       {"json_in_tags", "bare_json", "json_list", "markers", "parameters", "quoted"}) {
    SCOPED_TRACE(name);
    Request request = with_tools(200);
    request.n = 3;
    request.tool_choice = {ToolChoice::Mode::required};
    request.max_reasoning_tokens = 4;
    Result result = open(name).generate(request);
    Engine drafting = open(name, {.draft = "lookup", .draft_tokens = 4});
    const Result drafted = drafting.generate(request);
    result.timings = drafted.timings;
    EXPECT_EQ(json::format(drafted), json::format(result));
    std::set<std::string> ids;
    for (const Choice& choice : result.choices) {
      EXPECT_THAT(choice.tool_calls, Not(::testing::IsEmpty()));
      EXPECT_THAT(choice.finish_reason,
                  ::testing::AnyOf(FinishReason::tool_calls, FinishReason::length));
      expect_valid_calls(choice);
      for (const ToolCall& call : choice.tool_calls) EXPECT_TRUE(ids.insert(call.id).second);
    }
  }
}

TEST_F(Tools, BeamsFindEachCallOnce) {
  Request request = with_tools(120);
  request.sampling = {};
  request.n = request.num_beams = 3;
  request.tool_choice = {ToolChoice::Mode::required};
  request.parallel_tool_calls = false;
  Engine engine = open("parameters");
  // With reasoning, beams may differ in that alone.
  for (const auto& [reasoning, fewest] : {std::pair{0, 2}, {2, 1}}) {
    request.max_reasoning_tokens = reasoning;
    std::set<std::string> calls;
    for (const Choice& choice : engine.generate(request).choices) {
      ASSERT_THAT(choice.tool_calls, ::testing::SizeIs(1));
      expect_valid_calls(choice);
      EXPECT_TRUE(calls.insert(choice.tool_calls[0].name + choice.tool_calls[0].arguments).second);
    }
    EXPECT_GE(calls.size(), fewest);
  }
}

TEST_F(Tools, ThoseThatAreNotCalledChangeNoToken) {
  Engine engine = open("json_in_tags");
  Request request = with_tools(200);
  request.ignore_eos = true;
  Request plain{engine.tokenizer().render_chat(request).tokens, 200};
  plain.ignore_eos = true;
  plain.sampling = request.sampling;
  const Choice expected = engine.generate(plain).choices[0];
  const Choice choice = engine.generate(request).choices[0];
  EXPECT_EQ(choice.tokens, expected.tokens);
  EXPECT_EQ(choice.text, expected.text);
}

TEST_F(Tools, ASchemaBindsOnlyWhatFollowsTheReasoning) {
  Request request = with_tools(60);
  request.tools.clear();
  request.json_schema = R"({"const": true})";
  request.max_reasoning_tokens = 5;
  request.sampling.logit_bias = {{'x', 100}};
  const Choice choice = open("parameters").generate(request).choices[0];
  EXPECT_THAT(std::tie(choice.reasoning, choice.text, choice.finish_reason),
              ::testing::FieldsAre("xxxxx", "true", FinishReason::stop));
  EXPECT_EQ(choice.reasoning_tokens, std::string("xxxxx\n</think>").size());
}

constexpr const char* kLoop = R"({"tools": [{"name": "f"}], "messages": [
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "reasoning": "Hm.", "content": "So", "tool_calls": [
        {"id": "call_1", "name": "f", "arguments": "{\"a\": \"<tool_x><eos>\"}"},
        {"id": "", "name": "g", "arguments": "{}"}]},
    {"role": "tool", "tool_call_id": "call_1", "content": "```"},
    {"role": "tool", "content": "2"},
    {"role": "user", "content": "Well?"}]})";

TEST_F(Tools, ATemplateWithoutThemGetsCriasPromptInWhichTextStaysText) {
  const std::string text = rendered("no_tools", kLoop);
  EXPECT_THAT(text, ::testing::StartsWith(R"(<|turn|>user
You have access to the following tools:
<tools>
{"type": "function", "function": {"name": "f", "description": "", "parameters": {"type": "object", "properties": {}}}}
</tools>)"));
  EXPECT_THAT(text, HasSubstr(R"(

Hi<|end|>
<|turn|>assistant
So
<tool_call>
{"name": "f", "arguments": {"a": "\u003ctool_x><eos>"}}
</tool_call>
<tool_call>
{"name": "g", "arguments": {}}
</tool_call><|end|>
<|turn|>user
The tool f returned:
````
```
````

The tool g returned:
```
2
```

Well?<|end|>)"));
  EXPECT_THAT(Tokenizer(model.folder.path()).render_chat(json::parse_request(kLoop)).tokens,
              Not(::testing::Contains(TinyModel::kEos)));
  EXPECT_THAT(rendered("no_tools", R"({"messages": [{"role": "user", "content": "Hi"}],
                                       "chat_template_kwargs": {"tools": [{"name": "old"}]}})"),
              HasSubstr(R"({"name": "old"})"));
}

TEST_F(Tools, IdsAndReasoningGoBackAsTheTemplateExpects) {
  EXPECT_THAT(rendered("json_in_tags", kLoop),
              HasSubstr("<think>\nHm.\n</think>\n\nSo\n<tool_call>"));
  const std::string text = rendered("markers", kLoop);
  EXPECT_THAT(text, HasSubstr("[THINK]Hm.[/THINK]So[CALL]"));
  const auto id_after = [&](const std::string& words) {
    return text.substr(text.find(words) + words.size(), 9);
  };
  EXPECT_EQ(id_after("[CALL]f[ID]"), id_after("```[ID]"));
  EXPECT_EQ(id_after("[CALL]g[ID]"), id_after("\n2[ID]"));
  EXPECT_NE(id_after("[CALL]f[ID]"), id_after("[CALL]g[ID]"));
}

TEST_F(Tools, ArgumentsGiveNoAddedTokenAndEndNoValue) {
  Request request = with_tools(1);
  request.tools[0].description = "<t>";
  request.messages.insert(request.messages.begin(), {"system", "Be brief."});
  request.messages.push_back({.role = "assistant",
                              .content = "<t>",
                              .tool_calls = {{"", "f", R"({"n": "<t></parameter>"})"}}});
  model.folder.write("tokenizer_config.json",
                     R"({"added_tokens_decoder": {"257": {"content": "<t>"}}})");
  model.tokenizer_size = 257;
  const RenderedChat chat = open("no_tools").tokenizer().render_chat(request);
  EXPECT_EQ(std::ranges::count(chat.tokens, 257), 1);
  EXPECT_THAT(chat.text, ::testing::StartsWith("<|turn|>user\nBe brief.\n\nYou have"));
  EXPECT_THAT([&] { open("parameters").generate(request); },
              fails_with(ErrorCode::invalid_request, R"(tool_calls[0] holds "</parameter>")"));
  request.continue_final_message = true;
  EXPECT_THAT([&] { open("bare_json").generate(request); },
              fails_with(ErrorCode::invalid_request, "with no calls"));
}

TEST_F(Tools, WhatATemplateWouldLoseInALoopIsMoved) {
  // As Mistral Nemo's does, it writes the system prompt only before a last message of the user's.
  // As Gemma 4's does, it writes a turn's text after its results.
  const char* source = R"({{ tools | tojson if tools }}
{%- for m in messages if m.role != "system" %}
{%- if m.role == "user" %}[{{ messages[0].content if loop.last and messages[0].role == "system" }}{{ m.content }}]
{%- elif m.role == "tool" %}={{ m.content }}{{ loop.previtem.content }}
{%- elif not m.tool_calls %}{{ m.content }}
{%- else %}({{ m.reasoning_content }})
{%- for c in m.tool_calls %}<c>{{ c.function.name }}{{ c.function.arguments | tojson }}{% endfor %}
{%- endif %}{% endfor %})";
  Request request = with_tools(1);
  request.messages = {{"system", "Be brief."},
                      {"user", "Hi"},
                      {.role = "assistant",
                       .content = "Wait.",
                       .reasoning = "Hm.",
                       .tool_calls = {{"", "g", "{}"}}},
                      {"tool", "1"}};
  EXPECT_THAT(Tokenizer(model.save(), source).render_chat(request).text,
              ::testing::EndsWith("[Be brief.\n\nHi](Hm.\n\nWait.)<c>g{}=1"));
}

TEST_F(Tools, MistakesAreRefusedByName) {
  Engine engine = open("json_in_tags");
  for (const auto& [keys, cause] : std::vector<std::pair<std::string, std::string>>{
           {R"("tools": [{"type": "web_search"}])", R"(tools[0].type must be "function")"},
           {R"("tools": [{"name": ""}])", "the bytes in tools[0].name"},
           {R"("tools": [{"name": "a\"b"}])", "tools[0].name is"},
           {R"("tools": [{"name": "f"}, {"name": "f"}])", R"(two tools have the name "f")"},
           {R"("tools": [{"name": "f", "parameters": "{"}])", "tools[0].parameters"},
           {R"("tools": [{"name": "f", "parameters": {"type": "array"}}])", R"(of "f": no object)"},
           {R"("tools": [{"name": "f", "parameters": {"required": 1}}])", R"(of "f": "required")"},
           {R"("tools": [{"name": "f"}], "tool_choice": {"name": "g"})", R"(names "g")"},
           {R"("tools": [{"name": "f"}], "chat_template_kwargs": {"tools": []})",
            "cannot set tools"},
           {R"("tool_choice": "required")", "there are no tools"},
           {R"("tool_choice": "any")", "tool_choice must be"},
           {R"("max_reasoning_tokens": -1)", "max_reasoning_tokens must be"}}) {
    const std::string json = R"({"messages": [{"role": "user", "content": "Hi"}], )" + keys + "}";
    EXPECT_THAT([&] { engine.generate(json::parse_request(json)); },
                fails_with(ErrorCode::invalid_request, cause));
  }
  EXPECT_THAT([&] { engine.generate({.prompt = "Hi", .tools = {{"f"}}}); },
              fails_with(ErrorCode::invalid_request, "tools needs messages"));
}

}  // namespace
}  // namespace cria::testing
