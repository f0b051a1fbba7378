// What a template writes for a reply passes the masks and parses back, however it is cut.

#include <boost/json/parse.hpp>
#include <gmock/gmock.h>

#include <cstdlib>
#include <random>
#include <set>

#include "tests/engine/output/scripted_chat.h"
#include "tests/support/test_data.h"
#include "tokenizer/chat/tags.h"

namespace cria::testing {
namespace {

using ::testing::ContainsRegex;

constexpr const char* kNoteSchema = R"({"type": "object", "properties": {
    "text": {"type": "string", "description": "a"},
    "code": {"type": "string", "description": "b", "pattern": "^[0-9]+$"},
    "count": {"type": "integer", "description": "c"},
    "is_urgent": {"type": "boolean", "description": "d"},
    "kind": {"type": "string", "description": "e", "enum": ["true", "a \"b\""]},
    "More": {"type": "object", "description": "f", "properties": {
        "tags": {"type": "array", "description": "g", "items": {"type": ["string", "null"]}},
        "size": {"type": "number", "description": "h"}}}},
  "required": ["text"]})";

// Its strings look like markup, numbers and constants.
constexpr const char* kNote = R"({"text": " }é\"\\\n{'a': [1,\n", "code": "007", "count": -12,
    "is_urgent": true, "kind": "true", "More": {"tags": ["a:b}", null, ""], "size": 1.5}})";

struct Outcome {
  bool is_native = false;  ///< Whether the calls were in the template's own syntax.
  std::string fault;
};

class RoundTrip {
 public:
  explicit RoundTrip(const std::filesystem::path& file, bool are_tags_special)
      : chat_(text_of_file(file)), are_tags_special_(are_tags_special) {}

  Outcome run() {
    const chat::ToolSupport& support = chat_.chat_template.tools();
    Outcome outcome{support.is_native()};
    try {
      Message reply{"assistant", "", {}, {}, {{"a", "write_note", kNote}}};
      if (!support.is_native() || !support.takes_one_call) {
        reply.tool_calls.push_back({"b", "write", "{}"});
        reply.tool_calls.push_back({"c", "write_note", R"({"text": "42"})"});
      }
      if (chat_.chat_template.reasoning().is_expected) reply.reasoning = "It is 1 < 2.\n\nSo é.";
      follow(reply);
    } catch (const std::exception& error) {
      outcome.fault = error.what();
    }
    return outcome;
  }

 private:
  static Request asking() {
    return {.messages = {{"user", "Take a note."}},
            .chat_template_kwargs = R"({"enable_thinking": true})",
            .tools = {{"write_note", "Keeps a note", kNoteSchema}, {"write", "Saves them all"}}};
  }

  /// What the template adds to the prompt for this reply.
  [[nodiscard]] std::string written(const Message& reply) const {
    Request request = asking();
    const std::string prompt = chat_.render(request);
    request.messages.push_back(reply);
    request.chat_template_kwargs = R"({"enable_thinking": true, "add_generation_prompt": false})";
    const std::string whole = chat_.render(request);
    return whole.substr(chat::common_start(prompt, whole).size());
  }

  static std::vector<std::string> tags_in(std::string_view text) {
    std::vector<std::string> tags;
    for (; !text.empty(); text.remove_prefix(1)) {
      const size_t size = text.starts_with(R"(<|"|>)") ? 5 : chat::tag_size(text);
      const std::string_view tag = text.substr(0, size);
      if (size > 0 && tag.find('=') == std::string_view::npos) tags.emplace_back(tag);
    }
    return tags;
  }

  /// Ordinary tokens join into pieces of up to `longest` bytes.
  std::vector<Token> cut(const std::string& text, size_t longest) {
    PieceTokenizer& tokenizer = chat_.tokenizer;
    std::vector<Token> tokens;
    std::string piece;
    size_t size = 1;
    for (const Token token : tokenizer.encode(text, false)) {
      if (!piece.empty() && (piece.size() == size || tokenizer.is_special(token))) {
        tokens.push_back(tokenizer.piece(std::exchange(piece, {})));
        size = 1 + random_() % longest;
      }
      piece += tokenizer.bytes(token);
      if (tokenizer.is_special(token)) tokens.push_back(token);
    }
    if (!piece.empty()) tokens.push_back(tokenizer.piece(piece));
    return tokens;
  }

  void follow(Message reply) {
    const std::string said = written({"assistant", "Done"});
    std::vector<std::string> ends = tags_in(said.substr(said.rfind("Done")));
    ends.emplace_back("</s>");
    for (const std::string& end : ends) chat_.add_end(end);
    const std::string& handover = chat_.chat_template.tools().after_calls;
    if (!handover.empty()) chat_.tokenizer.special(handover);

    std::string text = written(reply) + "</s>";
    // Some templates keep no reasoning, although their prompt has opened it.
    if (text.find(reply.reasoning) == std::string::npos) {
      reply.reasoning.clear();
      const chat::ReasoningSyntax& syntax = chat_.chat_template.reasoning().syntax;
      if (chat::Padded(chat_.render(asking())).core.ends_with(syntax.open) &&
          text.find(syntax.close) == std::string::npos) {
        text.insert(0, syntax.close);
      }
    }
    if (are_tags_special_ && chat_.chat_template.tools().is_native()) {
      for (const std::string& tag : tags_in(text)) chat_.tokenizer.special(tag);
    }
    std::vector<std::vector<Token>> cuts;
    for (const size_t longest : {1, 3, 8, 30}) cuts.push_back(cut(text, longest));
    const ScriptedChat::Plan plan = chat_.plan(asking());
    for (const std::vector<Token>& tokens : cuts) compare(parse(plan, tokens), reply);
  }

  Choice parse(const ScriptedChat::Plan& plan, const std::vector<Token>& tokens) {
    ScriptedReply reply(chat_, plan);
    std::string so_far;
    for (const Token token : tokens) {
      so_far += chat_.tokenizer.spelling(token);
      reply.write_mask();
      if (!reply.allows(token)) throw std::runtime_error("the mask forbids the end of " + so_far);
      reply.push(token);
      if (reply.is_over) break;
    }
    return reply.choice;
  }

  static void compare(const Choice& parsed, const Message& reply) {
    const auto are_equal = [](const ToolCall& first, const ToolCall& second) {
      return first.name == second.name &&
             boost::json::parse(first.arguments) == boost::json::parse(second.arguments);
    };
    if (parsed.finish_reason == FinishReason::tool_calls && parsed.text.empty() &&
        parsed.reasoning == reply.reasoning &&
        std::ranges::equal(parsed.tool_calls, reply.tool_calls, are_equal)) {
      return;
    }
    throw std::runtime_error(fmt::format(
        "it ends with {}, after the reasoning {}, the text {} and {} calls, the first with {}",
        to_string(parsed.finish_reason), quote(parsed.reasoning), quote(parsed.text),
        parsed.tool_calls.size(), parsed.tool_calls.empty() ? "" : parsed.tool_calls[0].arguments));
  }

  ScriptedChat chat_;
  bool are_tags_special_;
  std::minstd_rand random_{1};  // NOLINT(bugprone-random-generator-seed)
};

Outcome round_trip(const std::filesystem::path& file) {
  const Outcome as_special = RoundTrip(file, /*are_tags_special=*/true).run();
  return as_special.fault.empty() ? RoundTrip(file, /*are_tags_special=*/false).run() : as_special;
}

TEST(RoundTrips, EveryNotationParsesBack) {
  for (const std::string name :
       {"json_in_tags", "bare_json", "json_list", "markers", "parameters", "quoted", "no_tools"}) {
    EXPECT_THAT(round_trip(test_data() / "chat/calls" / (name + ".jinja")),
                ::testing::FieldsAre(name != "no_tools", ""))
        << name;
  }
}

TEST(RoundTrips, PublishedTemplatesParseBack) {
  const char* folder = std::getenv("CRIA_CHAT_TEMPLATES");
  if (folder == nullptr) GTEST_SKIP() << "CRIA_CHAT_TEMPLATES names no folder";
  std::map<std::string, int> counts;
  for (const std::filesystem::path& file :
       std::set<std::filesystem::path>(std::filesystem::directory_iterator(folder), {})) {
    const auto [is_native, fault] = round_trip(file);
    const char* verdict = !fault.empty() ? "fails" : is_native ? "its own syntax" : "cria's syntax";
    fmt::print("{}: {} {}\n", file.stem().string(), verdict, fault);
    ++counts[verdict];
    // The families that cria promises: those whose templates write calls, then the others.
    const std::string name = file.stem();
    if (::testing::Value(name, ContainsRegex("^llama3_|istral|evstral|^[Qq]wen|gemma-4"))) {
      EXPECT_THAT(std::tie(is_native, fault), ::testing::FieldsAre(true, "")) << name;
    } else if (::testing::Value(name, ContainsRegex("^llama|-Llama|Qwen|gemma|[Pp]hi|SmolLM"))) {
      EXPECT_EQ(fault, "") << name;
    }
  }
  EXPECT_THAT(counts, ::testing::Not(::testing::IsEmpty()));
  for (const auto& [verdict, count] : counts) fmt::print("{}: {}\n", verdict, count);
}

}  // namespace
}  // namespace cria::testing
