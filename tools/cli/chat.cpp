#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <numeric>
#include <tuple>

#include "cria/engine.h"
#include "cria/json.h"
#include "tools/cli/commands.h"
#include "tools/cli/interrupt.h"
#include "tools/cli/line_reader.h"
#include "tools/console/console.h"

namespace cria::cli {
namespace {

/// Each request holds the whole conversation. The engine's prefix cache has all but the new part.
class Conversation {
 public:
  Conversation(Engine& engine, const Arguments& arguments)
      : engine_(engine),
        json_(arguments.json),
        request_(arguments.request),
        system_messages_(std::ssize(request_.messages)) {}

  /// Throws now what the first message would, if the template or a flag is unusable.
  void check() const {
    Request trial = request_;
    trial.messages.push_back({"user", "Hi"});
    // No tokens, so nothing is computed.
    trial.max_tokens = std::min(trial.max_tokens.value_or(0), 0);
    trial.min_tokens = std::min(trial.min_tokens, 0);
    engine_.generate(trial);
  }

  /// Returns false, having said why, if the message is refused or too long to answer.
  bool answer(const std::string& text) {
    const InterruptCatcher interrupt;
    request_.messages.push_back({"user", text});
    if (!template_takes_latest() || !make_room()) {
      request_.messages.pop_back();
      return false;
    }
    const Result result = reply(interrupt);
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
      keep_reply(choice.text);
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

  [[nodiscard]] bool template_takes_latest() const {
    const std::string why_not = refusal();
    if (!why_not.empty()) console::report(why_not);
    return why_not.empty();
  }

  /// Adds the reply to the conversation, unless it spells one of the template's markers, such as
  /// `[INST]`. Every later request would then be refused, so the exchange is dropped.
  void keep_reply(const std::string& text) {
    std::vector<Message>& messages = request_.messages;
    messages.insert(messages.end(), {{"assistant", text}, {"user", "Hi"}});
    const std::string why_not = refusal();
    if (!why_not.empty()) console::report("forgot this exchange: " + why_not);
    messages.resize(messages.size() - (why_not.empty() ? 1 : 3));
  }

  /// The messages less the oldest `exchanges`, each a message and its reply.
  [[nodiscard]] std::vector<Message> without(ptrdiff_t exchanges) const {
    std::vector<Message> messages = request_.messages;
    const auto oldest = messages.begin() + system_messages_;
    messages.erase(oldest, oldest + 2 * exchanges);
    return messages;
  }

  [[nodiscard]] ptrdiff_t tokens_without(ptrdiff_t exchanges) const {
    return std::ssize(
        engine_.render_chat(without(exchanges), request_.chat_template_kwargs).tokens);
  }

  /// Drops old exchanges if the reply would lack room. Returns false if the message cannot fit.
  bool make_room() {
    const int for_reply = std::clamp(request_.max_tokens.value_or(context()), 1, context() / 4 + 1);
    if (tokens_without(0) + for_reply <= context()) return true;
    const ptrdiff_t exchanges = (std::ssize(request_.messages) - system_messages_) / 2;
    if (const ptrdiff_t least = tokens_without(exchanges); least >= context()) {
      console::report(
          fmt::format("the message is too long: it takes {} tokens, and the context holds {}",
                      least, context()));
      return false;
    }
    if (exchanges == 0) return true;
    // What is kept has to be computed again, so drop enough for several turns: search for the
    // fewest exchanges that leave half the context free.
    ptrdiff_t dropped = 1;
    for (ptrdiff_t enough = exchanges; dropped < enough;) {
      const ptrdiff_t middle = std::midpoint(dropped, enough);
      if (tokens_without(middle) > context() / 2) {
        dropped = middle + 1;
      } else {
        enough = middle;
      }
    }
    request_.messages = without(dropped);
    console::report(fmt::format("the context is nearly full; forgot the oldest {} of {} exchanges",
                                dropped, exchanges));
    return true;
  }

  Result reply(const InterruptCatcher& interrupt) {
    Stream stream = engine_.submit(request_);
    // On a thread of its own, so that Ctrl-C also acts while a long prompt yields no text.
    std::future<Result> finished = std::async(std::launch::async, [&] {
      for (const Delta& delta : stream) {
        if (!json_) console::print(delta.text);
      }
      return stream.result();
    });
    while (finished.wait_for(std::chrono::milliseconds(20)) != std::future_status::ready) {
      if (interrupt.caught()) stream.cancel();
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
  Engine engine(console::fetch_model(arguments.model, arguments.engine),
                notices.attach(arguments.engine));
  Conversation conversation(engine, arguments);
  conversation.check();
  notices.show();

  LineReader input;
  if (input.on_terminal()) console::report("Ctrl-C stops a reply, and Ctrl-D leaves");
  bool all_answered = true;
  while (const std::optional<std::string> message = input.next()) {
    all_answered = conversation.answer(*message) && all_answered;
  }
  return all_answered || input.on_terminal() ? 0 : 1;
}

}  // namespace cria::cli
