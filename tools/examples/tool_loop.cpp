// Lets a model call a function of the program's, and answer with what that returns.

#include <cria/engine.h>

#include <iostream>

// A call always names a declared tool, and its arguments always pass that tool's schema.
std::string run(const cria::ToolCall& call) {
  std::cout << call.name << ' ' << call.arguments << '\n';
  return call.arguments.find("Oslo") != std::string::npos ? "4 degrees" : "23 degrees";
}

int main(int argc, char** argv) try {
  cria::Engine engine(argc > 1 ? argv[1] : ".");
  cria::Request request;
  request.max_tokens = 200;
  request.sampling.temperature = 0;
  request.messages = {{"user", "What is the temperature in Lima?"}};
  request.tools = {{"get_temperature", "Gives the temperature in a city.",
                    R"({"type": "object", "properties": {"city": {"enum": ["Lima", "Oslo"]}},
                        "required": ["city"], "additionalProperties": false})"}};
  request.tool_choice.mode = cria::ToolChoice::Mode::required;  // a small model needs the push
  request.parallel_tool_calls = false;
  for (int turn = 0; turn < 4; ++turn) {
    const cria::Choice reply = engine.generate(request).choices[0];
    if (!reply.text.empty()) std::cout << reply.text << '\n';
    if (reply.tool_calls.empty()) break;
    request.messages.push_back(reply.message());
    for (const cria::ToolCall& call : reply.tool_calls) {
      request.messages.push_back({.role = "tool", .content = run(call), .tool_call_id = call.id});
    }
    request.tool_choice.mode = cria::ToolChoice::Mode::automatic;
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
