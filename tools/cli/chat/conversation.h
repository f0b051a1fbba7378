#pragma once

#include <optional>
#include <string>

#include "cria/engine.h"
#include "tools/cli/interrupt.h"

namespace cria::cli {

/// The request with a first message, and with no tokens to generate.
Request trial_of(Request request);

/// Each request holds the whole conversation. The engine's prefix cache has all but the new part.
class Conversation {
 public:
  /// The request's messages are the system prompt, if there is one. With `json`, each reply is
  /// printed as its result object.
  Conversation(Engine& engine, Request request, bool json);

  /// Throws now what the first message would, if the template or a flag is unusable.
  void check() const { engine_.generate(trial_of(request_)); }

  /// Returns nothing, having said why, if the message is refused or too long to answer. If it was
  /// `typed`, Ctrl-C ends the reply and not the program.
  std::optional<FinishReason> answer(const std::string& text, bool typed);

  /// Forgets all but the system prompt.
  void clear() { request_.messages.resize(system_messages_); }

  [[nodiscard]] std::optional<std::string> system_prompt() const;
  /// Nothing leaves it to the template. Returns why not, having changed nothing, if the template
  /// refuses it; otherwise the result is empty.
  [[nodiscard]] std::string set_system_prompt(const std::optional<std::string>& text);

 private:
  [[nodiscard]] int context() const { return engine_.info().max_context; }
  [[nodiscard]] std::string refusal(std::vector<Message> messages) const;
  void keep_reply(const Message& reply);
  std::optional<Stream> submit();
  void forget(int dropped);
  Result reply(Stream& stream, const std::optional<InterruptCatcher>& interrupt) const;

  Engine& engine_;
  bool json_;
  Request request_;
  std::ptrdiff_t system_messages_;
};

}  // namespace cria::cli
