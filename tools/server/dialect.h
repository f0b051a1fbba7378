#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/server/json_text.h"
#include "tools/server/message.h"

namespace cria::server {

/// How an API frames its streams and shapes its errors.
struct Dialect {
  const char* stream_type;
  const char* before_event;
  const char* after_event;
  const char* after_stream;
  Json (*describe_error)(const HttpError&);

  void append(const std::vector<Json>& events, std::string& out) const {
    for (const Json& event : events) {
      out.append(before_event).append(event.ascii_text()).append(after_event);
    }
  }
};

/// Ollama's under /api/, and OpenAI's elsewhere.
const Dialect& dialect_of(std::string_view path);

}  // namespace cria::server
