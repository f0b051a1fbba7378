#pragma once

#include <functional>
#include <map>
#include <stdexcept>
#include <stop_token>
#include <string>
#include <utility>

#include "tools/server/connection.h"

namespace cria::server {

/// A failure as the client is told it.
struct HttpError : std::runtime_error {
  HttpError(int its_status, std::string its_code, const std::string& message, std::string key = {})
      : std::runtime_error(message),
        status(its_status),
        code(std::move(its_code)),
        field(std::move(key)) {}

  int status;
  std::string code;
  std::string field;  ///< The key at fault, if that is known.
};

/// A request whose head has been read.
struct Call {
  std::string method;
  std::string path;
  // Headers, which are empty if absent.
  std::string authorization;
  std::string host;
  std::string origin;
  std::string requested_headers;  ///< Access-Control-Request-Headers.
  /// For a POST. Throws `HttpError`.
  std::function<std::string()> read_body;
  std::stop_token abandoned;
};

struct Reply {
  std::string body;
  const char* content_type = "application/json";
  int status = 200;
  std::map<std::string, std::string> headers;
  /// Instead of `body`: waits for more of a stream and appends it. Returns false with the last.
  std::function<bool(std::string&)> stream;
};

/// What answers the requests. Many threads call it at once.
class Handler {
 public:
  virtual ~Handler() = default;
  virtual Reply answer(const Call& call) = 0;
  virtual Reply refuse(const std::string& path, const HttpError& error) = 0;
};

/// Answers one request after another until the connection ends.
void speak_http(Connection& connection, Handler& handler, size_t max_body);

}  // namespace cria::server
