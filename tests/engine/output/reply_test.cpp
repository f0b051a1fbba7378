// How a chat's reply is split into reasoning, text and calls, and what its masks allow meanwhile.

#include <gmock/gmock.h>

#include "tests/engine/output/scripted_chat.h"
#include "tests/support/test_data.h"

namespace cria::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;

class Replies : public ::testing::Test {
 protected:
  static constexpr const char* kCall =
      "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 1}}\n</tool_call>";

  void open(const std::string& name, const std::vector<std::string>& pieces = {}) {
    reply_.reset();
    plan_.reset();
    chat.emplace(text_of_file(test_data() / "chat/calls" / (name + ".jinja")));
    chat->add_end("<|end|>");
    for (const std::string& piece : pieces) chat->tokenizer.piece(piece);
  }

  /// Writes a byte a token. False at the first that its mask forbids.
  bool writes(const std::string& text) {
    reply_.reset();
    plan_ = chat->plan(request);
    reply_.emplace(*chat, *plan_);
    return std::ranges::all_of(chat->tokenizer.encode(text, false), [&](Token token) {
      if (reply_->is_over) return true;
      reply_->write_mask();
      if (reply_->allows(token)) reply_->push(token);
      return reply_->allows(token);
    });
  }

  bool allows_after(const std::string& text, const std::string& piece) {
    EXPECT_TRUE(writes(text)) << text;
    reply_->write_mask();
    return reply_->allows(chat->tokenizer.piece(piece));
  }

  /// The reasoning, the text, the arguments of each call and the end.
  std::tuple<std::string, std::string, std::vector<std::string>, FinishReason> parts(
      const std::string& text) {
    EXPECT_TRUE(writes(text)) << text;
    reply_->cut_short();
    const Choice& choice = reply_->choice;
    std::vector<std::string> arguments;
    arguments.reserve(choice.tool_calls.size());
    for (const ToolCall& made : choice.tool_calls) arguments.push_back(made.arguments);
    return {choice.reasoning, choice.text, arguments, choice.finish_reason};
  }

  std::optional<ScriptedChat> chat;
  Request request{.messages = {{"user", "Hi"}},
                  .tools = {{"f", "", R"({"properties": {"n": {"type": "integer", "maximum": 5}},
                                          "required": ["n"]})"}}};
  const std::string call = kCall;
  const std::string one = R"({"n": 1})";

 private:
  std::optional<ScriptedChat::Plan> plan_;
  std::optional<ScriptedReply> reply_;
};

TEST_F(Replies, TextAroundCallsIsFreeAndLosesOnlyTheSpaceAtMarkers) {
  open("json_in_tags");
  EXPECT_THAT(parts("\n<think>\n a <b\n</think>\n\n  <tool <tool_cal\n" + call + '\n' + call +
                    "\nDone\xFF <<|end|>"),
              FieldsAre(" a <b", "  <tool <tool_cal\nDone\uFFFD <", ElementsAre(one, one),
                        FinishReason::tool_calls));
  EXPECT_THAT(parts(" \n<thin> <think> \n<|end|>"),
              FieldsAre("", " \n<thin> <think> \n", IsEmpty(), FinishReason::stop));
  EXPECT_THAT(parts("<think>" + call + "</think>a<|end|>"),
              FieldsAre(call, "a", IsEmpty(), FinishReason::stop));
}

TEST_F(Replies, AnOpenedCallIsHeldToItsTool) {
  open("json_in_tags");
  for (const char* wrong : {"<tool_call>x", "<tool_call><|end|>", "<tool_call>\n{\"name\": \"g",
                            "<tool_call>\n{\"name\": \"f\", \"arguments\": {}",
                            "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": 1,"}) {
    EXPECT_FALSE(writes(wrong)) << wrong;
  }
}

TEST_F(Replies, NoTokenRunsThroughAMarkerPastTheGrammar) {
  open("json_in_tags", {">x", ">\n", "a<tool_call>x", "a<tool_call>\n{", ">\n\n1", ">\n\n2"});
  EXPECT_TRUE(allows_after("<tool", ">x"));
  EXPECT_FALSE(allows_after("<tool_call", ">x"));
  EXPECT_TRUE(allows_after("<tool_call", ">\n"));
  EXPECT_FALSE(allows_after(call + "<tool_call", ">x"));
  EXPECT_FALSE(allows_after("", "a<tool_call>x"));
  EXPECT_TRUE(allows_after("", "a<tool_call>\n{"));
  request.regex = "1";
  EXPECT_TRUE(allows_after("<think>a</think", ">\n\n1"));
  EXPECT_FALSE(allows_after("<think>a</think", ">\n\n2"));
}

TEST_F(Replies, BareJsonIsACallOnlyWithAToolsName) {
  open("bare_json");
  const std::string person = R"({"name": "fred", "age": 3})";
  EXPECT_THAT(parts(person + "<|end|>"), FieldsAre("", person, IsEmpty(), FinishReason::stop));
  EXPECT_THAT(parts(R"(So: {"name": "f", "parameters": {"n": 1}})"),
              FieldsAre("", "So:", ElementsAre(one), FinishReason::tool_calls));
}

TEST_F(Replies, ACallThatIsCutShortOrInvalidIsLeftOut) {
  open("json_in_tags");
  for (size_t size = std::string("<tool_call>").size(); size < call.size(); ++size) {
    EXPECT_THAT(parts(call + call.substr(0, size)),
                FieldsAre("", "", ElementsAre(one), FinishReason::length));
  }
  // Masks do not enforce `uniqueItems`.
  request.tools[0].parameters = R"({"properties": {"n": {"uniqueItems": true}}})";
  EXPECT_THAT(parts("<tool_call>\n{\"name\": \"f\", \"arguments\": {\"n\": [1,1]}}\n</tool_call>"),
              FieldsAre("", "", IsEmpty(), FinishReason::invalid));
}

TEST_F(Replies, TheChoiceOfToolsIsForced) {
  open("json_in_tags");
  request.tools.push_back({"g"});
  const std::string other = "<tool_call>\n{\"name\": \"g\", \"arguments\": {}}\n</tool_call>";
  request.tool_choice = {ToolChoice::Mode::required};
  for (const char* wrong : {"a", "<|end|>", "<think>a<|end|>", "<think></think>\n\na"})
    EXPECT_FALSE(writes(wrong)) << wrong;
  EXPECT_THAT(parts("<think>a</think>\n\n" + call + '\n' + other + "<|end|>"),
              FieldsAre("a", "", ElementsAre(one, "{}"), FinishReason::tool_calls));
  EXPECT_THAT(parts("<tool_"), FieldsAre("", "", IsEmpty(), FinishReason::length));

  request.tool_choice.names = {"g"};
  EXPECT_FALSE(writes(call));
  EXPECT_THAT(parts(other), FieldsAre("", "", ElementsAre("{}"), FinishReason::tool_calls));
  request.tool_choice = {};
  request.parallel_tool_calls = false;
  EXPECT_THAT(parts(call + other), FieldsAre("", "", ElementsAre(one), FinishReason::tool_calls));
  request.tool_choice = {ToolChoice::Mode::none};
  EXPECT_THAT(parts(call + "<|end|>"), FieldsAre("", call, IsEmpty(), FinishReason::stop));
}

TEST_F(Replies, ASchemaBindsTheAnswerAloneOrGivesWayToCalls) {
  open("json_in_tags");
  request.json_schema = R"({"type": "string"})";
  const std::string answer = R"("<tool_call>")";
  EXPECT_THAT(parts("<think>\n1 + 1\n</think>\n\n" + answer + "<|end|>"),
              FieldsAre("1 + 1", answer, IsEmpty(), FinishReason::stop));
  EXPECT_THAT(parts(answer + "<|end|>"), FieldsAre("", answer, IsEmpty(), FinishReason::stop));
  EXPECT_THAT(parts(call + "<|end|>"),
              FieldsAre("", "", ElementsAre(one), FinishReason::tool_calls));
  EXPECT_FALSE(writes("1"));
  EXPECT_FALSE(writes(call + answer));

  open("no_tools");  // whose model is not known to reason
  EXPECT_FALSE(writes("<think>"));
}

TEST_F(Replies, AStopStringActsOnTheTextAlone) {
  open("json_in_tags");
  request.stop = {"n", "!"};
  EXPECT_THAT(parts("<think>!</think>" + call + "a!b"),
              FieldsAre("!", "a", ElementsAre(one), FinishReason::tool_calls));
  request.tools.clear();
  request.regex = "\n?a+!?b?";
  EXPECT_THAT(parts("<think>!</think>\n\n\naa!"),
              FieldsAre("!", "\naa", IsEmpty(), FinishReason::stop));
  request.regex = "a!b";
  EXPECT_THAT(parts("<think>a</think>\n\na!"),
              FieldsAre("a", "a", IsEmpty(), FinishReason::invalid));
}

TEST_F(Replies, ThePromptMayHaveOpenedOrClosedTheReasoning) {
  open("parameters");
  EXPECT_THAT(parts("a\n</think>\n\nb"), FieldsAre("a", "b", IsEmpty(), FinishReason::length));
  EXPECT_THAT(parts("a</thi"), FieldsAre("a</thi", "", IsEmpty(), FinishReason::length));

  open("json_in_tags");
  request.messages[0].content = "<think>";
  EXPECT_THAT(parts("a</think>b"), FieldsAre("", "a</think>b", IsEmpty(), FinishReason::length));
  request.continue_final_message = true;
  request.messages.push_back({"assistant", "<think>So"});
  EXPECT_THAT(parts(" a</think>b"), FieldsAre(" a", "b", IsEmpty(), FinishReason::length));
  request.messages.back().content = "<think>So</think>It is";
  EXPECT_THAT(parts("<think> a"), FieldsAre("", "<think> a", IsEmpty(), FinishReason::length));
}

TEST_F(Replies, ReasoningIsClosedAtItsLimit) {
  open("json_in_tags");
  request.max_reasoning_tokens = 3;
  EXPECT_FALSE(writes("<think>abcd"));
  EXPECT_FALSE(writes("<think>abc\n</thinx"));
  EXPECT_THAT(parts("<think>abc\n</think>defg"),
              FieldsAre("abc", "defg", IsEmpty(), FinishReason::length));
}

TEST_F(Replies, TheSchemaTellsWhatAParameterIs) {
  open("parameters");
  const auto arguments = [&](const std::string& schema, const std::string& value) {
    request.tools[0].parameters = R"({"additionalProperties": )" + schema + "}";
    return std::get<2>(parts("</think><tool_call>\n<function=f>\n<parameter=n>\n" + value +
                             "</parameter>\n</function>\n</tool_call>"));
  };
  EXPECT_THAT(arguments(R"({"type": "string"})", "1\n"), ElementsAre(R"({"n": "1"})"));
  EXPECT_THAT(arguments(R"({"type": "string"})", "a\n\n"), ElementsAre(R"({"n": "a\n"})"));
  EXPECT_THAT(arguments(R"({"type": "string"})", "None"), ElementsAre(R"({"n": "None"})"));
  EXPECT_THAT(arguments(R"({"type": ["string", "null"]})", "None\n"),
              ElementsAre(R"({"n": null})"));
  EXPECT_THAT(arguments(R"({"type": ["string", "integer"]})", "1.5\n"),
              ElementsAre(R"({"n": "1.5"})"));
  EXPECT_THAT(arguments("true", "[1]\n"), ElementsAre(R"({"n": [1]})"));
  EXPECT_THAT(arguments("true", "[1\n"), ElementsAre(R"({"n": "[1"})"));
  EXPECT_THAT(arguments(R"({"enum": ["1", 2]})", "1\n"), ElementsAre(R"({"n": "1"})"));
  EXPECT_THAT(arguments(R"({"enum": ["1", 2]})", "2\n"), ElementsAre(R"({"n": 2})"));
}

TEST_F(Replies, AParameterKeepsItsPatternAndLeastLengthBesideACostlyBound) {
  open("parameters");
  request.tools[0].parameters = R"({"additionalProperties": false, "patternProperties":
      {"^k": {"type": "string", "pattern": "^[a-c]*$", "minLength": 2, "maxLength": 900}}})";
  const std::string start = "</think><tool_call>\n<function=f>\n<parameter=";
  EXPECT_TRUE(writes(start + "k1>\nab\n</parameter>"));
  for (const char* wrong : {"x", "k>\nd", "k>\na\n<"}) EXPECT_FALSE(writes(start + wrong)) << wrong;
}

TEST_F(Replies, ABareKeyMayHavePunctuation) {
  open("quoted");
  request.tools[0].parameters = R"({"properties": {"a,b": {}, "dc:title": {}, "x[y]:1": {}}})";
  EXPECT_THAT(
      std::get<2>(parts(R"(<|call>call:f{a,b:[{},None],dc:title:<|"|>:<|"|>,x[y]:1:-2}<call|>)")),
      ElementsAre(R"({"a,b":[{},null],"dc:title":":","x[y]:1":-2})"));
}

TEST_F(Replies, SchemasAreTakenAsPeopleWriteThem) {
  open("bare_json");
  request.tools[0].parameters = R"({"type": "OBJECT", "properties": {
      "n": {"type": "any", "required": true, "pattern": "^[\\p{Lu}_]\\P{Script=Greek}$"}}})";
  const auto end_of = [&](const std::string& value) {
    return std::get<3>(parts(R"({"name": "f", "parameters": {"n": ")" + value + "\"}}"));
  };
  EXPECT_EQ(end_of("Éa"), FinishReason::tool_calls);
  EXPECT_EQ(end_of("éa"), FinishReason::invalid);
  EXPECT_EQ(end_of("Éα"), FinishReason::invalid);
  EXPECT_FALSE(writes(R"({"name": "f", "parameters": {})"));
}

TEST_F(Replies, AStopStringThatSpellsAMarkerDoesNotBreakACall) {
  open("quoted");
  chat->tokenizer.special("<call|>");
  request.stop = {"<call|>"};
  EXPECT_THAT(parts("<|call>call:f{n:1}<call|><|end|>"),
              FieldsAre("", "", ElementsAre(R"({"n":1})"), FinishReason::tool_calls));
}

}  // namespace
}  // namespace cria::testing
