#pragma once

#include <string_view>
#include <variant>

#include "tools/server/message.h"
#include "tools/server/task.h"

namespace cria::server {

using TaskOrReply = std::variant<Task, Json>;

/// One endpoint. It has either `describe` or `read`. Either may throw `Error` or `HttpError`.
struct Route {
  std::string_view method;
  std::string_view path;  ///< A final `*` matches any rest.
  /// Answers without looking at a body. It runs on the event loop, unless it `may_wait`.
  Reply (*describe)(const Model&) = nullptr;
  /// Turns a JSON body into a task for the engine, or straight into the reply. It runs on a worker,
  /// beside other calls of itself.
  TaskOrReply (*read)(Fields, const Model&) = nullptr;
  bool may_wait = false;
  bool needs_key = true;
  bool is_probe = false;  ///< The metrics do not count a probe's replies.
};

/// A constant of this type at namespace scope adds its route to the server.
struct AddRoute {
  explicit AddRoute(const Route& route);
};

/// Null if there is none.
const Route* find_route(std::string_view path);

inline Reply json_reply(Json json) { return {std::move(json).ascii_text()}; }

}  // namespace cria::server
