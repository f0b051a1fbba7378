#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/server/json_text.h"
#include "tools/server/message.h"

namespace cria::server {

/// How an API frames its streams and shapes its errors.
struct Dialect {
  enum class Framing {
    lines,
    events,        ///< Server-sent events.
    named_events,  ///< Each is named for its first member, which must be "type".
  };

  Framing framing;
  /// What a silent stream sends, so that no proxy or client gives up on it. Clients pass over it.
  const char* filler;
  Json (*describe_error)(const HttpError&);
  const char* after_stream = "";
  /// Whether a prompt that is too long fails its stream, in place of getting an error's status.
  bool streams_overflow = false;

  void append(std::vector<Json> events, std::string& out) const;
  /// The status and headers of a stream.
  [[nodiscard]] Reply stream_head() const;
};

const Dialect& dialect_of(std::string_view path);

}  // namespace cria::server
