#include "engine/request/prompt.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/request/chat.h"
#include "engine/request/infill.h"
#include "engine/request/long_chat.h"
#include "engine/request/request_checks.h"
#include "engine/request/text.h"
#include "engine/request/tools.h"
#include "tokenizer/chat/chat_template.h"

namespace cria {
namespace {

/// Ends the reasoning that the template has opened, so that the reply's text comes next.
void close_reasoning(const JobContext& context, Prompt& prompt) {
  const chat::ReasoningSyntax& syntax = context.chat_template->reasoning().syntax;
  std::string ending = syntax.before_close + syntax.close + syntax.gap;
  // The last token is encoded again, since in the template's own text a newline that follows the
  // opening tag would merge with one that precedes the closing tag.
  const std::string last(context.tokenizer.spelling(prompt.tokens.back()));
  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  if (last.ends_with('\n') && std::ranges::all_of(last, is_ascii)) {
    prompt.tokens.pop_back();
    ending.insert(0, last);
  }
  const std::vector<Token> tokens =
      encode_following(context.tokenizer, ending, "the end of reasoning", /*is_plain=*/false);
  prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
  prompt.start = chat::ReplyStart::after_reasoning;
}

Prompt chat_of(const Request& request, const JobContext& context) {
  if (request.truncate_messages) return fit_chat(request, context);
  chat::Prompt chat = render_chat(context.chat_template, context.tokenizer, request);
  return {std::move(chat.tokens), chat.start};
}

/// Without the special tokens that the tokenizer puts around a prompt. One with a suffix is
/// already cut to `room`.
Prompt body_of(const Request& request, const JobContext& context, ptrdiff_t room) {
  if (!request.messages.empty()) {
    if (fills_in(request)) refuse("suffix", "suffix cannot go with messages");
    if (std::visit([](const auto& prompt) { return !prompt.empty(); }, request.prompt)) {
      refuse("messages", "a request has either a prompt or messages, not both");
    }
    Prompt prompt = chat_of(request, context);
    // Continuations stand for the reply's text, unless they carry on from the caller's own words.
    const bool scores_text = !request.continuations.empty() && !request.continue_final_message;
    if (scores_text && prompt.start == chat::ReplyStart::in_reasoning && !prompt.tokens.empty())
      close_reasoning(context, prompt);
    return prompt;
  }
  check_tools(request);
  if (!request.chat_template_kwargs.empty()) {
    refuse("chat_template_kwargs", "chat_template_kwargs needs messages");
  }
  if (fills_in(request)) return {infill_tokens(request, context, room)};
  const auto* text = std::get_if<std::string>(&request.prompt);
  return {text != nullptr ? encode(context.tokenizer, *text, false, "the prompt")
                          : std::get<std::vector<Token>>(request.prompt)};
}

tokenizer::PromptAffixes affixes_of(const Request& request, const JobContext& context) {
  if (fills_in(request) && request.add_special_tokens.value_or(true)) {
    return {.before = context.tokenizer.affixes().before};
  }
  const bool is_chat = !request.messages.empty();
  const bool is_ids = !is_chat && !std::holds_alternative<std::string>(request.prompt);
  if (is_ids || !request.add_special_tokens.value_or(!is_chat)) return {};
  return context.tokenizer.affixes();
}

/// The most tokens that `truncate_prompt_tokens` leaves.
int most_kept(const Request& request, int max_context) {
  const int given = request.truncate_prompt_tokens.value_or(INT32_MAX);
  require(given > 0 || given == -1, "truncate_prompt_tokens", "1 or more, or -1", given);
  if (given > 0) return given;
  const int room = max_context - request.max_tokens.value_or(1);
  if (room < 1) {
    refuse("truncate_prompt_tokens",
           fmt::format("truncate_prompt_tokens is -1, but max_tokens leaves a prompt no room in a "
                       "context of {}",
                       max_context));
  }
  return room;
}

}  // namespace

Prompt make_prompt(const Request& request, const JobContext& context) {
  const char* key = request.messages.empty() ? "prompt" : "messages";
  const auto [before, after] = affixes_of(request, context);
  const ptrdiff_t room =
      most_kept(request, context.max_context) - std::ssize(before) - std::ssize(after);
  const Prompt body = reading_key(key, [&] { return body_of(request, context, room); });
  const std::vector<Token>& all = body.tokens;
  const ptrdiff_t kept = std::clamp<ptrdiff_t>(room, 0, std::ssize(all));
  const auto first =
      request.truncation_side == TruncationSide::left ? all.end() - kept : all.begin();

  std::vector<Token> prompt = before;
  prompt.insert(prompt.end(), first, first + kept);
  prompt.insert(prompt.end(), after.begin(), after.end());
  if (prompt.empty()) refuse(key, "the prompt is empty, and this model needs at least one token");
  if (std::ssize(prompt) > context.max_context) {
    throw Error(ErrorCode::invalid_request,
                fmt::format("the prompt has {} tokens, but the context holds {}", prompt.size(),
                            context.max_context),
                key, ContextOverflow{std::ssize(prompt), context.max_context});
  }
  require_token_ids(key, "the prompt", prompt, context.vocab_size);
  // A cut on the right takes the start of the reply away.
  const bool has_end = first + kept == all.end();
  return {std::move(prompt), has_end ? body.start : chat::ReplyStart::in_text,
          body.dropped_messages};
}

}  // namespace cria
