// cpp-httplib reads and frames the messages, over our own sockets. Its loop would give a handler no
// word of a hang-up, read heads of any size, let idle clients fill its pool, and cut streams short
// when it stops.

#include "tools/server/http.h"

#include <fmt/format.h>
#include <httplib.h>

#include <charconv>

namespace cria::server {
namespace {

constexpr size_t kMaxHeadBytes = 64 << 10;

HttpError malformed(const std::string& problem) { return {400, "malformed_http", problem}; }

HttpError too_slow() {
  return {408, "timeout",
          fmt::format("the request took over {} s to arrive", Connection::kTransferTime.count())};
}

// Releases of httplib differ in which of these methods they declare, so none says `override`.
// NOLINTBEGIN(modernize-use-override)
class Wire final : public httplib::Stream {
 public:
  explicit Wire(Connection& connection) : connection_(connection) {}

  ssize_t read(char* out, size_t size) { return connection_.read(out, size); }
  ssize_t write(const char* bytes, size_t size) {
    return connection_.write({bytes, size}) ? static_cast<ssize_t>(size) : -1;
  }

  // The reads and writes do their own waiting.
  bool is_readable() const { return true; }
  bool is_writable() const { return true; }
  bool wait_readable() const { return true; }
  bool wait_writable() const { return true; }
  time_t duration() const { return 0; }
  void get_remote_ip_and_port(std::string&, int&) const {}
  void get_local_ip_and_port(std::string&, int&) const {}
  /// Given the real one, httplib would refuse any past the 1,024 that select() can watch.
  socket_t socket() const { return INVALID_SOCKET; }

 private:
  Connection& connection_;
};
// NOLINTEND(modernize-use-override)

/// The requests of one connection.
class Conversation final : httplib::Server {
 public:
  Conversation(Connection& connection, server::Handler& handler, size_t max_body)
      : connection_(connection), wire_(connection), handler_(handler), max_body_(max_body) {
    svr_sock_ = connection.socket();  // httplib streams only while it has one
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST") return HandlerResponse::Unhandled;
      send(handler_.answer(call_), request, response);
      return HandlerResponse::Handled;
    });
    Post("/", [this](const httplib::Request& request, httplib::Response& response,
                     const httplib::ContentReader& reader) {
      call_.read_body = [&] { return read_body(request, reader); };
      send(handler_.answer(call_), request, response);
    });
    set_post_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      finish_head(request, response);
    });
  }

  void run() {
    while (!closing_ && connection_.await_request()) {
      connection_.allow(kMaxHeadBytes);
      call_ = {.abandoned = connection_.abandoned()};
      read_whole_ = false;
      bool client_closes = false;
      closing_ |= !process(wire_, client_closes) || client_closes;
    }
    if (closing_ && !read_whole_) connection_.linger();
  }

 private:
  /// httplib 0.18 added the two ends' addresses.
  template <class Self = Conversation>
  bool process(Wire& wire, bool& client_closes) {
    Self& self = *this;
    const std::function<void(httplib::Request&)> on_head = [this](auto& head) { take_head(head); };
    if constexpr (requires { self.process_request(wire, false, client_closes, on_head); }) {
      return self.process_request(wire, false, client_closes, on_head);
    } else {
      return self.process_request(wire, "", 0, "", 0, false, client_closes, on_head);
    }
  }

  void take_head(httplib::Request& request) {
    call_.method = request.method;
    call_.path = std::exchange(request.path, "/");
    call_.authorization = request.get_header_value("Authorization");
    call_.host = request.get_header_value("Host");
    call_.origin = request.get_header_value("Origin");
    call_.requested_headers = request.get_header_value("Access-Control-Request-Headers");
    // httplib would read a body of no stated length until the client hangs up.
    const bool chunked = request.has_header("Transfer-Encoding");
    if (!chunked && !request.has_header("Content-Length")) {
      request.set_header("Content-Length", "0");
    }
    read_whole_ = !chunked && request.get_header_value_count("Content-Length") == 1 &&
                  request.get_header_value("Content-Length") == "0";
    // A body is JSON whatever its label, is invited only if we want it, and is answered plainly.
    awaits_invitation_ = request.headers.erase("Expect") > 0;
    request.headers.erase("Content-Type");
    request.headers.erase("Accept-Encoding");
    request.ranges.clear();
  }

  [[nodiscard]] HttpError too_large() const {
    return {413, "body_too_large",
            fmt::format("the body is larger than {} bytes, the server's --max-body", max_body_)};
  }

  void check_length(const httplib::Request& request) const {
    // A proxy might read an ambiguous length otherwise than we do.
    const size_t codings = request.get_header_value_count("Transfer-Encoding");
    if (codings + request.get_header_value_count("Content-Length") > 1) {
      throw malformed("the request's head states the body's length more than once");
    }
    if (codings == 1) {
      if (strcasecmp(request.get_header_value("Transfer-Encoding").c_str(), "chunked") == 0) return;
      throw malformed("Transfer-Encoding must be chunked");
    }
    const std::string digits = request.get_header_value("Content-Length");
    size_t length = SIZE_MAX;
    const char* const end = digits.data() + digits.size();
    if (std::from_chars(digits.data(), end, length).ptr != end) {
      throw malformed("Content-Length must be a whole number");
    }
    if (length > max_body_) throw too_large();
  }

  std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader) {
    check_length(request);
    if (awaits_invitation_) connection_.write("HTTP/1.1 100 Continue\r\n\r\n");
    connection_.allow(2 * max_body_ + kMaxHeadBytes);  // with room for the chunks' framing
    std::string body;
    bool fits = true;
    read_whole_ = reader([&](const char* bytes, size_t size) {
      fits = fits && size <= max_body_ - body.size();
      if (fits) body.append(bytes, size);
      return fits;
    });
    if (read_whole_) return body;
    if (!fits || connection_.overran()) throw too_large();
    if (connection_.timed_out()) throw too_slow();
    throw malformed("the body is cut short, or its chunks or compression are damaged");
  }

  void send(Reply reply, const httplib::Request& request, httplib::Response& response) {
    response.status = reply.status;
    for (const auto& [name, value] : reply.headers) response.set_header(name, value);
    if (!reply.stream) {
      response.set_header("Content-Type", reply.content_type);
      response.body = std::move(reply.body);
      return;
    }
    auto pump = [stream = std::move(reply.stream)](size_t, httplib::DataSink& sink) {
      std::string piece;
      const bool goes_on = stream(piece);
      // An empty chunk would end the body.
      if (!piece.empty() && !sink.write(piece.data(), piece.size())) return false;
      if (!goes_on) sink.done();
      return true;
    };
    // nginx speaks HTTP/1.0 unless told otherwise, and that has no chunks.
    if (request.version == "HTTP/1.0") {
      response.set_content_provider(reply.content_type, std::move(pump));
    } else {
      response.set_chunked_content_provider(reply.content_type, std::move(pump));
    }
  }

  [[nodiscard]] HttpError bad_head(int status) const {
    if (connection_.timed_out()) return too_slow();
    if (!connection_.overran()) return {status, "malformed_http", "the request's head is invalid"};
    return {431, "head_too_large",
            fmt::format("the request's head is larger than {} KiB", kMaxHeadBytes >> 10)};
  }

  void finish_head(const httplib::Request& request, httplib::Response& response) {
    if (call_.method.empty()) {  // httplib refused it by itself, with no body
      response.headers.clear();
      send(handler_.refuse(request.path, bad_head(response.status)), request, response);
      response.set_header("Content-Length", std::to_string(response.body.size()));
    }
    connection_.allow(0);  // some releases would wait for the rest of a refused body
    // What is left of a request would be taken for the next one.
    closing_ = !read_whole_ || request.version == "HTTP/1.0" || response.has_header("Connection") ||
               connection_.draining();
    response.headers.erase("Keep-Alive");
    response.headers.erase("Connection");
    if (closing_) response.set_header("Connection", "close");
  }

  Connection& connection_;
  Wire wire_;
  server::Handler& handler_;
  size_t max_body_;
  bool closing_ = false;

  // Of the present request.
  Call call_;
  bool read_whole_ = false;
  bool awaits_invitation_ = false;
};

}  // namespace

void speak_http(Connection& connection, Handler& handler, size_t max_body) {
  Conversation(connection, handler, max_body).run();
}

}  // namespace cria::server
