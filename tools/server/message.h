#pragma once

#include <chrono>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>

#include "cria/error.h"
#include "engine/base/readable.h"

/// HTTP messages as plain data, so that only the folder http/ depends on Boost.Beast and Asio.
namespace cria::server {

using Clock = std::chrono::steady_clock;

/// A request's first line and the headers that the server uses. An absent header is empty.
struct RequestHead {
  std::string method;
  std::string path;  ///< Without the query.
  std::string authorization;
  std::string api_key;  ///< X-Api-Key, where Anthropic's clients put theirs.
  std::string host;
  std::string origin;
  std::string requested_headers;  ///< Access-Control-Request-Headers.
  std::string content_encoding;
};

struct Reply {
  std::string body;
  const char* content_type = "application/json";
  int status = 200;
  std::map<std::string, std::string> headers;
};

/// A failure as the client sees it. Throw one only for a status or code that no `Error` maps to.
struct HttpError : std::runtime_error {
  HttpError(int its_status, std::string its_code, const std::string& message, std::string key = {})
      : std::runtime_error(message),
        status(its_status),
        code(std::move(its_code)),
        parameter(std::move(key)) {}

  int status;
  std::string code;
  std::string parameter;  ///< The request's key at fault, if there is one.
  std::optional<ContextOverflow> overflow;
};

/// Of a reply that is written whole, of one event, and of the output that a stream has had.
inline constexpr size_t kMaxReplyBytes = size_t{128} << 20;

inline void require_reply_size(size_t bytes) {
  if (bytes <= kMaxReplyBytes) return;
  throw HttpError(400, "reply_too_large",
                  "the reply would take over " + std::to_string(kMaxReplyBytes >> 20) +
                      " MiB; ask for fewer choices, tokens or logprobs, or for no echo");
}

inline HttpError body_too_large(size_t max_body) {
  return {413, "body_too_large",
          "the body is larger than " + readable_bytes(max_body) + ", the server's --max-body"};
}

}  // namespace cria::server
