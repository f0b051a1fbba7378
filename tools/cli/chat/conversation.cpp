#include "tools/cli/chat/conversation.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <tuple>
#include <utility>

#include "cria/json.h"
#include "tools/cli/reply_printer.h"
#include "tools/console/console.h"

namespace cria::cli {

Request trial_of(Request request) {
  request.messages.push_back({"user", "Hi"});
  request.max_tokens = std::min(request.max_tokens.value_or(0), 0);
  request.min_tokens = std::min(request.min_tokens.value_or(0), 0);
  return request;
}

Conversation::Conversation(Engine& engine, Request request, bool json)
    : engine_(engine),
      json_(json),
      request_(std::move(request)),
      system_messages_(std::ssize(request_.messages)) {
  request_.truncate_messages = true;
}

std::optional<FinishReason> Conversation::answer(const std::string& text, bool typed) {
  std::optional<InterruptCatcher> interrupt;
  if (typed) interrupt.emplace();
  request_.messages.push_back({"user", text});
  std::optional<Stream> stream = submit();
  if (!stream) {
    request_.messages.pop_back();
    return std::nullopt;
  }
  const Result result = reply(*stream, interrupt);
  forget(result.dropped_messages);
  const Choice& choice = result.choices.front();
  if (choice.finish_reason == FinishReason::length) {
    if (result.prompt_tokens + std::ssize(choice.tokens) >= context()) {
      console::report(
          fmt::format("the reply was cut short: the context holds {} tokens", context()));
    } else if (!request_.max_tokens) {
      console::report(
          "the reply was cut short by the checkpoint's limit; --max-tokens replaces it");
    }
  }
  if (choice.finish_reason == FinishReason::invalid)
    console::report("the reply fails its constraint");
  if (choice.finish_reason == FinishReason::cancelled && choice.text.empty()) {
    request_.messages.pop_back();
  } else {
    keep_reply(choice.message());
  }
  return choice.finish_reason;
}

std::optional<std::string> Conversation::system_prompt() const {
  return system_messages_ > 0 ? request_.messages.front().content : std::nullopt;
}

std::string Conversation::set_system_prompt(const std::optional<std::string>& text) {
  std::vector<Message> messages(request_.messages.begin() + system_messages_,
                                request_.messages.end());
  if (text) messages.insert(messages.begin(), {"system", text});
  if (std::string why_not = refusal(messages); !why_not.empty()) return why_not;
  request_.messages = std::move(messages);
  system_messages_ = text ? 1 : 0;
  return {};
}

/// Why the template would refuse any message after these; empty if it would not.
std::string Conversation::refusal(std::vector<Message> messages) const {
  messages.push_back({"user", "Hi"});
  try {
    std::ignore = engine_.render_chat(messages, request_.chat_template_kwargs);
    return {};
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_request) throw;
    return error.what();
  }
}

/// Adds the reply to the conversation, unless it spells one of the template's markers, such as
/// `[INST]`. Every later request would then be refused, so the exchange is dropped.
void Conversation::keep_reply(const Message& reply) {
  std::vector<Message>& messages = request_.messages;
  messages.push_back(reply);
  const std::string why_not = refusal(messages);
  if (why_not.empty()) return;
  console::report("forgot this exchange: " + why_not);
  messages.resize(messages.size() - 2);
}

/// Says why, if the latest message is refused.
std::optional<Stream> Conversation::submit() {
  try {
    return engine_.submit(request_);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_request) throw;
    const std::optional<ContextOverflow> overflow = error.context_overflow();
    console::report(
        overflow
            ? fmt::format("the message is too long: it takes {} tokens, and the context holds {}",
                          overflow->prompt_tokens, overflow->max_context)
            : error.what());
    return std::nullopt;
  }
}

/// Lets go of the messages that the engine has dropped, which are whole exchanges.
void Conversation::forget(int dropped) {
  if (dropped == 0) return;
  std::vector<Message>& messages = request_.messages;
  console::report(fmt::format("the context is nearly full; forgot the oldest {} of {} exchanges",
                              dropped / 2, (std::ssize(messages) - system_messages_) / 2));
  messages.erase(messages.begin() + system_messages_,
                 messages.begin() + system_messages_ + dropped);
}

Result Conversation::reply(Stream& stream, const std::optional<InterruptCatcher>& interrupt) const {
  // On a thread of its own, so that Ctrl-C also acts while a long prompt yields no text.
  std::future<Result> finished = std::async(std::launch::async, [&] {
    ReplyPrinter printer;
    for (const Delta& delta : stream) {
      if (!json_) printer.print(delta);
    }
    return stream.result();
  });
  while (finished.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
    if (interrupt && interrupt->caught()) stream.cancel();
  }
  Result result = finished.get();
  console::print((json_ ? json::format(result) : "") + "\n");
  return result;
}

}  // namespace cria::cli
