#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/server/task.h"

namespace cria::server {

/// Puts a blank line between the two, unless either is empty.
void append_paragraph(std::string& text, std::string_view paragraph);

/// Makes a chat's messages from the blocks or items of an API that gives each part of a turn by
/// itself. Neighbours of one role become one message, since many templates need turns to alternate.
class Transcript {
 public:
  explicit Transcript(const Model& model) : capabilities_(model.capabilities) {}

  /// `role` is "system", "user" or "assistant".
  void add_text(std::string_view role, std::string_view text);
  void add_reasoning(std::string_view text);
  void add_call(ToolCall call);
  void add_result(std::string call_id, std::string text);

  std::vector<Message> messages;

 private:
  Message& turn_of(std::string_view role);

  Capabilities capabilities_;
};

/// The task of a chat that has one reply. It reads all the keys that the route has left.
Task read_chat_task(Fields& fields, const Model& model, Transcript transcript);

}  // namespace cria::server
