#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <optional>
#include <tuple>

#include "cria/engine.h"
#include "cria/json.h"
#include "tools/cli/commands.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/line_reader.h"
#include "tools/cli/reply_printer.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

/// The request with a first message, and with no tokens to generate.
Request trial_of(Request request) {
  request.messages.push_back({"user", "Hi"});
  request.max_tokens = std::min(request.max_tokens.value_or(0), 0);
  request.min_tokens = std::min(request.min_tokens, 0);
  return request;
}

/// Each request holds the whole conversation. The engine's prefix cache has all but the new part.
class Conversation {
 public:
  Conversation(Engine& engine, const Arguments& arguments)
      : engine_(engine),
        json_(arguments.json),
        request_(arguments.request),
        system_messages_(std::ssize(request_.messages)) {
    request_.truncate_messages = true;
  }

  /// Throws now what the first message would, if the template or a flag is unusable.
  void check() const { engine_.generate(trial_of(request_)); }

  /// Returns false, having said why, if the message is refused or too long to answer. If it was
  /// `typed`, Ctrl-C ends the reply and not the program.
  bool answer(const std::string& text, bool typed) {
    std::optional<InterruptCatcher> interrupt;
    if (typed) interrupt.emplace();
    request_.messages.push_back({"user", text});
    std::optional<Stream> stream = submit();
    if (!stream) {
      request_.messages.pop_back();
      return false;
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
    return true;
  }

 private:
  [[nodiscard]] int context() const { return engine_.info().max_context; }

  /// Why the template refuses the conversation; empty if it does not.
  [[nodiscard]] std::string refusal() const {
    try {
      std::ignore = engine_.render_chat(request_.messages, request_.chat_template_kwargs);
      return {};
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_request) throw;
      return error.what();
    }
  }

  /// Adds the reply to the conversation, unless it spells one of the template's markers, such as
  /// `[INST]`. Every later request would then be refused, so the exchange is dropped.
  void keep_reply(const Message& reply) {
    std::vector<Message>& messages = request_.messages;
    messages.insert(messages.end(), {reply, {"user", "Hi"}});
    const std::string why_not = refusal();
    if (!why_not.empty()) console::report("forgot this exchange: " + why_not);
    messages.resize(messages.size() - (why_not.empty() ? 1 : 3));
  }

  /// Says why, if the latest message is refused.
  std::optional<Stream> submit() {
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
  void forget(int dropped) {
    if (dropped == 0) return;
    std::vector<Message>& messages = request_.messages;
    console::report(fmt::format("the context is nearly full; forgot the oldest {} of {} exchanges",
                                dropped / 2, (std::ssize(messages) - system_messages_) / 2));
    messages.erase(messages.begin() + system_messages_,
                   messages.begin() + system_messages_ + dropped);
  }

  Result reply(Stream& stream, const std::optional<InterruptCatcher>& interrupt) const {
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

  Engine& engine_;
  bool json_;
  Request request_;
  ptrdiff_t system_messages_;
};

}  // namespace

int run_chat(const Arguments& arguments) {
  console::Notices notices;
  const auto require_template = [&](const std::filesystem::path& preview) {
    const Request trial = trial_of(arguments.request);
    std::ignore = Tokenizer(preview, arguments.engine.chat_template)
                      .render_chat(trial.messages, trial.chat_template_kwargs);
  };
  Engine engine =
      console::open_engine(arguments.model, notices.attach(arguments.engine), require_template);
  Conversation conversation(engine, arguments);
  conversation.check();
  notices.show();

  LineReader input;
  if (input.on_terminal()) console::report("Ctrl-C stops a reply, and Ctrl-D leaves");
  bool all_answered = true;
  while (const std::optional<std::string> message = input.next()) {
    all_answered = conversation.answer(*message, input.on_terminal()) && all_answered;
  }
  return all_answered || input.on_terminal() ? 0 : 1;
}

}  // namespace cria::cli
