#pragma once

#include "cria/engine.h"

namespace cria::server {

/// What the model can be asked for.
struct Capabilities {
  explicit Capabilities(const Engine& engine);

  bool calls_tools;
  bool reasons;
  bool fills_in;  ///< It takes a `suffix`.
  /// Whether its template takes a system message anywhere but first.
  bool takes_late_system;
  /// Whether it lets the user speak straight after a tool. Some of Mistral's do not.
  bool takes_user_after_result;
};

}  // namespace cria::server
