#include <fmt/format.h>

#include "cria/engine.h"
#include "cria/json.h"
#include "tools/cli/commands.h"
#include "tools/console/console.h"

namespace cria::cli {
namespace {

/// The first choice streams, and the others follow it whole.
Result print_text(Stream& stream) {
  for (const Delta& delta : stream) {
    if (delta.index == 0) console::print(delta.text);
  }
  console::print("\n");
  Result result = stream.result();
  for (size_t index = 1; index < result.choices.size(); ++index) {
    console::print(fmt::format("---\n{}\n", result.choices[index].text));
  }
  return result;
}

/// Why the choice's text is not a whole answer; empty if it is one.
std::string shortfall_of(const Choice& choice, const Request& request, int prompt_tokens,
                         int context) {
  if (choice.finish_reason == FinishReason::invalid) {
    return request.json_schema ? "the JSON fails its schema"
                               : "a stop string ended the text before it met its constraint";
  }
  const bool wants_text = request.max_tokens != 0 || request.json_schema;
  if (choice.finish_reason != FinishReason::length || !wants_text) return "";
  const auto generated = static_cast<int>(choice.tokens.size());
  std::string limit = fmt::format("the checkpoint's limit ({} tokens)", generated);
  if (generated >= context - prompt_tokens)
    limit = fmt::format("a full context ({} tokens)", context);
  if (request.max_tokens == generated) limit = fmt::format("max_tokens ({})", generated);
  return fmt::format("{}{} ended the text", request.json_schema ? "the JSON is unfinished: " : "",
                     limit);
}

}  // namespace

int run_generate(const Arguments& arguments) {
  console::Notices notices;
  Engine engine(console::fetch_model(arguments.model, arguments.engine),
                notices.attach(arguments.engine));
  const Request& request = arguments.request;
  Stream stream = engine.submit(request);
  notices.show();
  const Result result = arguments.json ? stream.result() : print_text(stream);
  if (arguments.json) console::print(json::format(result, arguments.id) + "\n");

  int status = 0;
  for (size_t index = 0; index < result.choices.size(); ++index) {
    const Choice& choice = result.choices[index];
    const std::string shortfall =
        shortfall_of(choice, request, result.prompt_tokens, engine.info().max_context);
    if (shortfall.empty()) continue;
    console::report(result.choices.size() == 1 ? shortfall
                                               : fmt::format("choice {}: {}", index, shortfall));
    if (request.json_schema || choice.finish_reason == FinishReason::invalid) status = 1;
  }
  return status;
}

}  // namespace cria::cli
