// The parser of a chat's reply. The first byte picks a template and a request. The rest is read
// twice: as a reply that no mask has seen, and as the choices of a model among what masks allow.

#include <array>
#include <cstdint>
#include <deque>

#include "engine/base/json.h"
#include "tests/engine/output/scripted_chat.h"
#include "tests/fuzz/fuzz.h"

namespace cria::testing {
namespace {

constexpr std::array kTemplates{"json_in_tags", "bare_json",  "json_list",
                                "markers",      "parameters", "quoted"};
constexpr int kRequests = 4;

struct Setting {
  explicit Setting(const std::string& name)
      : chat(text_of_file(std::filesystem::path(CRIA_TEST_DATA) / "chat/calls" /
                          (name + ".jinja"))) {
    chat.add_end("<|end|>");
    for (const char* tag : {"[CALL]", "[ARGS]", "[/THINK]", "<|call>", R"(<|"|>)"})
      chat.tokenizer.special(tag);
    for (const char* piece :
         {"<tool_call", "<think>", "</think", "</parameter>", "[CALLS]", ">\n", ">x", "\"}", "}}",
          "]1", R"({"name": "f", "parameters")", ": {", "é"}) {
      chat.tokenizer.piece(piece);
    }
    for (int kind = 0; kind < kRequests; ++kind) {
      Request request{
          .stop = {"!!"},
          .sampling = {.seed = 1},
          .messages = {{"user", "Hi"}},
          .tools = {{"f", "", R"({"properties": {"n": {"type": "integer"}, "s": {}}})"}, {"g"}},
          .max_reasoning_tokens = 20};
      if (kind == 1) request.tool_choice = {ToolChoice::Mode::required};
      if (kind == 2) request.json_schema = R"({"type": "array"})";
      if (kind == 3) request.regex = "<?[a!]+";
      plans.push_back(chat.plan(request));
    }
  }

  ScriptedChat chat;
  std::vector<ScriptedChat::Plan> plans;
};

void check_choice(const Choice& choice) {
  require_utf8(choice.text);
  require_utf8(choice.reasoning);
  for (const ToolCall& call : choice.tool_calls) {
    const JsonDocument arguments(call.arguments, ErrorCode::internal, {}, {}, 1024);
    check(call.name == "f" || call.name == "g", "a call names a tool");
    check(arguments.root().is(JsonView::Kind::object), "its arguments are an object");
    const auto number = arguments.root().find_including_null("n");
    check(call.name == "g" || !number || number->is_number(), "they pass its schema");
  }
}

ReplyParts parse_in_pieces(const grammar::Frame& frame, std::string_view bytes, size_t size) {
  ReplyParser parser(frame);
  ReplyParts parts;
  for (size_t at = 0; at < bytes.size(); at += size) parser.push(bytes.substr(at, size), parts);
  parser.finish(parts);
  return parts;
}

void read_unmasked(ScriptedChat& chat, const ScriptedChat::Plan& plan, std::string_view text) {
  const ReplyParts whole = parse_in_pieces(plan.job.frame(), text, text.size());
  const ReplyParts cut = parse_in_pieces(plan.job.frame(), text, 1);
  check(std::tie(whole.reasoning, whole.text, whole.bound) ==
            std::tie(cut.reasoning, cut.text, cut.bound),
        "cuts make no difference");

  ChoiceWriter writer(plan.job, 0, chat.context(), plan.compiled.get());
  Delta delta;
  for (const Token token : chat.tokenizer.encode(text, false)) {
    writer.push({token, 0}, {}, delta);
    check_choice(
        {.text = delta.text, .reasoning = delta.reasoning, .tool_calls = delta.tool_calls});
    if (delta.finish_reason) return;
  }
}

void read_masked(ScriptedChat& chat, const ScriptedChat::Plan& plan, std::string_view picks) {
  ScriptedReply reply(chat, plan);
  const Token size = chat.tokenizer.size();
  for (const unsigned char pick : picks.substr(0, 200)) {
    reply.write_mask();
    // Bytes above ASCII pick the longer tokens.
    Token token = pick < 128 ? pick : 256 + pick % (size - 256);
    for (Token tried = 0; !reply.allows(token); token = (token + 1) % size)
      check(++tried < size, "there is no dead end");
    reply.push(token);
    if (reply.is_over) break;
  }
  reply.cut_short();
  check_choice(reply.choice);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static std::deque<Setting> settings(kTemplates.begin(), kTemplates.end());
  if (size == 0) return 0;
  Setting& setting = settings[data[0] / kRequests % settings.size()];
  const ScriptedChat::Plan& plan = setting.plans[data[0] % kRequests];
  const std::string_view rest(reinterpret_cast<const char*>(data) + 1, size - 1);
  read_unmasked(setting.chat, plan, rest);
  read_masked(setting.chat, plan, rest);
  return 0;
}

}  // namespace cria::testing
