#include "tools/server/capabilities.h"

#include <initializer_list>

namespace cria::server {
namespace {

/// Whether the template takes turns of these roles. A tool's answers a call in the turn before it.
bool takes_turns(const Tokenizer& tokenizer, std::initializer_list<std::string_view> roles) {
  Request chat;
  for (const std::string_view role : roles) {
    if (role == "tool") {
      chat.tools = {{"act", "Acts"}};
      chat.messages.back().tool_calls = {{"", "act", "{}"}};
    }
    chat.messages.push_back({std::string(role), "Hello"});
  }
  try {
    return !tokenizer.render_chat(chat).tokens.empty();
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

Capabilities::Capabilities(const Engine& engine)
    : calls_tools(engine.tokenizer().has_chat_template()),
      reasons(engine.info().has_reasoning),
      fills_in(engine.info().has_suffix),
      takes_late_system(
          takes_turns(engine.tokenizer(), {"system", "user", "system", "assistant", "user"})),
      takes_user_after_result(
          takes_turns(engine.tokenizer(), {"user", "assistant", "tool", "user"})) {}

}  // namespace cria::server
