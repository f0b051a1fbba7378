#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "tools/server/message.h"

namespace cria::server {

namespace asio = boost::asio;
using asio::awaitable;
using asio::ip::tcp;
using boost::system::error_code;

/// One client's requests and replies. Every wait for the client has a deadline, and every read a
/// limit. Only the event loop's thread may use it.
///
/// For each request: `read_head`, perhaps `read_body`, and then either `send`, or `begin_stream`,
/// `send_piece` and `end_stream`. A write that fails closes the connection and does not throw.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  using BodySink = std::function<void(std::string_view)>;

  Connection(tcp::socket socket, size_t max_body);

  [[nodiscard]] bool takes_requests() const { return socket_.is_open() && !closing_; }
  /// Returns false if no further request came. Throws `HttpError`.
  awaitable<bool> read_head();
  /// After a failure to read it, this holds the part that was read.
  [[nodiscard]] const RequestHead& head() const { return head_; }
  /// Gives `sink` each piece of the body as sent, perhaps compressed. Throws `HttpError`.
  awaitable<void> read_body(const BodySink& sink);

  awaitable<void> send(const Reply& reply);
  /// Sends the reply's status and headers.
  awaitable<void> begin_stream(const Reply& reply);
  /// `piece` must not be empty. Returns whether it was sent.
  awaitable<bool> send_piece(std::string_view piece);
  awaitable<void> end_stream(std::string_view last_piece);

  /// Discards the rest of a refused request. Closing with bytes unread would reset the connection,
  /// and the client could lose the reply.
  awaitable<void> linger();

  /// Stopped once nobody wants the reply. Any thread may use the token.
  [[nodiscard]] std::stop_token abandoned() const { return abandon_.get_token(); }
  void abandon() { abandon_.request_stop(); }
  /// Takes no request beyond those that have begun to arrive.
  void drain();
  void close();

  /// Call this regularly. It ends a wait that is past its deadline.
  void check(Clock::time_point now);
  /// When the present wait for the client began, or `kNever` if there is none.
  [[nodiscard]] Clock::time_point waiting_since() const { return wait_.since; }

  static constexpr Clock::time_point kNever = Clock::time_point::max();

 private:
  using Parser = boost::beast::http::request_parser<boost::beast::http::string_body>;
  struct Wait {
    Clock::time_point since = kNever;
    Clock::time_point deadline = kNever;
  };

  awaitable<error_code> receive();
  awaitable<error_code> parse(size_t max_bytes, const BodySink* sink);
  awaitable<bool> write(std::string_view first, std::string_view second = {});
  void copy_head();
  void check_head() const;
  [[nodiscard]] HttpError describe_bad_head(error_code error) const;
  std::string write_head(const Reply& reply, bool streamed);
  [[nodiscard]] std::string as_chunk(std::string_view piece) const;
  [[nodiscard]] bool has_input() const;
  void check_hang_up();

  tcp::socket socket_;
  size_t max_body_;
  boost::beast::flat_buffer input_;
  std::stop_source abandon_;
  Wait wait_;
  bool idle_ = false;  // waiting for a request's first byte
  bool draining_ = false;
  bool closing_ = false;  // the reply has said "Connection: close"

  // Of the present request.
  std::optional<Parser> parser_;
  RequestHead head_;
  Clock::time_point read_deadline_;
  bool read_whole_ = true;
  bool chunked_reply_ = false;
};

}  // namespace cria::server
