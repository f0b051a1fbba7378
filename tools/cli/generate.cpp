#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "cria/engine.h"
#include "cria/json.h"
#include "tools/cli/commands.h"
#include "tools/cli/reply_printer.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

/// Reads the stream to its end. Its first choice goes to `printer`, if there is one.
Result follow(Stream& stream, ReplyPrinter* printer) {
  for (const Delta& delta : stream) {
    if (const auto& progress = delta.prompt_progress) {
      console::report(fmt::format("read {} of {} tokens", progress->done, progress->total));
    } else if (printer != nullptr && delta.index == 0) {
      printer->print(delta);
    }
  }
  return stream.result();
}

/// The first choice streams, and the others follow it whole.
Result print_text(Stream& stream) {
  ReplyPrinter printer;
  Result result = follow(stream, &printer);
  console::print("\n");
  for (size_t index = 1; index < result.choices.size(); ++index) {
    const Choice& choice = result.choices[index];
    console::print("---\n");
    printer.print({.text = choice.text,
                   .finish_reason = choice.finish_reason,
                   .reasoning = choice.reasoning});
    console::print("\n");
  }
  return result;
}

Result print_scores(Stream& stream) {
  Result result = follow(stream, nullptr);
  for (const Choice& choice : result.choices) {
    console::print(fmt::format("{:.4f}\t{}\n", choice.score.value_or(NAN), choice.text));
  }
  return result;
}

/// Why the choice's text is not a whole answer; empty if it is one.
std::string shortfall_of(const Choice& choice, const Request& request, int prompt_tokens,
                         int context) {
  if (choice.finish_reason == FinishReason::invalid) {
    if (!request.tools.empty() && !request.regex && !request.grammar)
      return "the JSON or a call fails its schema";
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

/// Whether a chat model took a bare prompt for a whole turn, and so had nothing to add.
bool missed_its_template(const Engine& engine, const Request& request, const Result& result) {
  const auto ended_at_once = [&](const Choice& choice) {
    return choice.finish_reason == FinishReason::stop && !choice.stop_string &&
           choice.text.find_first_not_of(" \t\r\n") == std::string::npos;
  };
  const bool has_other_cause = request.suffix || request.regex || request.grammar ||
                               !request.stop_token_ids.empty() || !request.continuations.empty();
  return request.messages.empty() && !has_other_cause && engine.tokenizer().has_chat_template() &&
         std::ranges::all_of(result.choices, ended_at_once);
}

}  // namespace

int run_generate(const Arguments& arguments) {
  console::Notices notices;
  Engine engine = console::open_engine(arguments.model, notices.attach(arguments.engine));
  const Request& request = arguments.request;
  Stream stream = engine.submit(request);
  notices.show();
  const auto print = request.continuations.empty() ? print_text : print_scores;
  const Result result = arguments.json ? follow(stream, nullptr) : print(stream);
  if (arguments.json) console::print(json::format(result, arguments.id) + "\n");
  if (result.dropped_messages > 0)
    console::report(fmt::format("dropped {} messages to fit the context", result.dropped_messages));
  if (missed_its_template(engine, request, result)) {
    console::report(
        "the model ended its text at once. It is a chat model, and generate gives it the prompt "
        "without its template; to get an answer, use: cria chat MESSAGE");
  }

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
