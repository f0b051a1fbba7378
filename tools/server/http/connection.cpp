// The deadlines are not those of `beast::tcp_stream`, which closes the socket when one passes and
// so could not answer 408.
//
// GCC 12.2 miscompiles some conditions that contain `co_await`, so results are named first.

#include "tools/server/http/connection.h"

#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/beast/http/write.hpp>
#include <fmt/format.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <sstream>
#include <utility>

namespace cria::server {
namespace {

namespace http = boost::beast::http;

constexpr size_t kMaxUrlBytes = 8 << 10;
constexpr size_t kMaxHeadBytes = 64 << 10;
constexpr size_t kReadBytes = 16 << 10;
/// Longer than load balancers' usual minute, so that they are the ones to close.
constexpr std::chrono::seconds kIdleTime{75};
/// For a whole request to arrive, and for the client to take any more of a reply.
constexpr std::chrono::seconds kTransferTime{60};
constexpr std::chrono::seconds kLingerTime{5};

HttpError malformed(const std::string& problem) { return {400, "malformed_http", problem}; }

/// A proxy might read such a request differently, and so let a second one hide in its body.
HttpError ambiguous_length() {
  return malformed("the request's head states the body's length more than once");
}

HttpError too_slow() {
  return {408, "timeout",
          fmt::format("the request took over {} s to arrive", kTransferTime.count())};
}

bool is_over_limit(error_code error) {
  return error == http::error::header_limit || error == http::error::body_limit ||
         error == http::error::buffer_overflow;
}

}  // namespace

Connection::Connection(tcp::socket socket, size_t max_body)
    : socket_(std::move(socket)), max_body_(max_body) {}

awaitable<error_code> Connection::receive() {
  const Clock::time_point now = Clock::now();
  if (now >= read_deadline_) co_return asio::error::timed_out;
  const auto room = input_.prepare(std::min(kReadBytes, kMaxHeadBytes - input_.size()));
  error_code error;
  wait_ = {now, read_deadline_};
  const size_t count =
      co_await socket_.async_read_some(room, asio::redirect_error(asio::use_awaitable, error));
  wait_ = {};
  input_.commit(count);
  if (error && Clock::now() >= read_deadline_) error = asio::error::timed_out;
  co_return error;
}

/// Reads to the end of the head, or with a `sink`, of the body. `max_bytes` counts what is sent,
/// framing included.
awaitable<error_code> Connection::parse(size_t max_bytes, const BodySink* sink) {
  size_t parsed = 0;
  while (sink == nullptr ? !parser_->is_header_done() : !parser_->is_done()) {
    error_code error = http::error::need_more;
    const size_t count = input_.size() > 0 ? parser_->put(input_.data(), error) : 0;
    input_.consume(count);
    parsed += count;
    // This also frees the room that the parser reserves on the word of Content-Length.
    if (sink != nullptr) (*sink)(std::exchange(parser_->get().body(), {}));
    if (parsed > max_bytes) co_return http::error::buffer_overflow;
    if (error == http::error::need_more) {
      if (parsed + input_.size() >= max_bytes || input_.size() == kMaxHeadBytes) {
        co_return http::error::buffer_overflow;
      }
      error = co_await receive();
    }
    if (error) co_return error;
  }
  co_return error_code();
}

awaitable<bool> Connection::read_head() {
  error_code error;
  if (input_.size() == 0) {
    if (draining_ && !has_input()) co_return false;
    read_deadline_ = Clock::now() + kIdleTime;
    idle_ = true;
    error = co_await receive();
    idle_ = false;
    if (error) co_return false;
  }
  read_deadline_ = Clock::now() + kTransferTime;
  read_whole_ = false;
  parser_.emplace();
  parser_->header_limit(kMaxHeadBytes);
  parser_->body_limit(UINT64_MAX);  // `read_body` applies the limit, after the key has been checked
  error = co_await parse(kMaxHeadBytes, nullptr);
  copy_head();
  // Without a whole first line, there is no telling that the client speaks HTTP.
  const bool is_unfinished = error == asio::error::timed_out || is_over_limit(error);
  if (!socket_.is_open() || (head_.method.empty() && is_unfinished)) co_return false;
  if (error) throw describe_bad_head(error);
  check_head();
  read_whole_ = parser_->is_done();
  co_return true;
}

void Connection::copy_head() {
  const auto& request = parser_->get();
  const std::string_view url = request.target();
  head_ = {.method = request.method_string(),
           .path = std::string(url.substr(0, url.find('?'))),
           .authorization = request[http::field::authorization],
           .api_key = request["X-Api-Key"],
           .host = request[http::field::host],
           .origin = request[http::field::origin],
           .requested_headers = request[http::field::access_control_request_headers],
           .content_encoding = request[http::field::content_encoding]};
}

/// Refuses what Beast's parser allows and the server does not.
void Connection::check_head() const {
  const auto& request = parser_->get();
  if (request.target().size() > kMaxUrlBytes) {
    throw HttpError(
        414, "malformed_http",
        fmt::format("the URL in the request's head is over {} KiB", kMaxUrlBytes >> 10));
  }
  const size_t codings = request.count(http::field::transfer_encoding);
  if (codings + request.count(http::field::content_length) > 1) throw ambiguous_length();
  if (codings == 1 && !boost::beast::iequals(request[http::field::transfer_encoding], "chunked")) {
    throw malformed("Transfer-Encoding must be chunked");
  }
}

HttpError Connection::describe_bad_head(error_code error) const {
  if (error == asio::error::timed_out) return too_slow();
  if (is_over_limit(error)) {
    return {431, "head_too_large",
            fmt::format("the request's head is larger than {} KiB", kMaxHeadBytes >> 10)};
  }
  if (error == http::error::bad_transfer_encoding ||
      error == http::error::multiple_content_length ||
      (error == http::error::bad_content_length && parser_->get().chunked())) {
    return ambiguous_length();
  }
  if (error != http::error::bad_content_length) return malformed("the request's head is invalid");
  // The parser stopped before that header's line. It also refuses a number beyond 64 bits.
  const std::string_view unparsed(static_cast<const char*>(input_.data().data()), input_.size());
  const auto digits = std::ranges::count_if(unparsed.substr(0, unparsed.find('\r')),
                                            [](char c) { return c >= '0' && c <= '9'; });
  return digits >= 20 ? body_too_large(max_body_)
                      : malformed("Content-Length must be a whole number");
}

awaitable<void> Connection::read_body(const BodySink& sink) {
  if (parser_->content_length().value_or(0) > max_body_) throw body_too_large(max_body_);
  if (parser_->get().count(http::field::expect) > 0) {
    co_await write("HTTP/1.1 100 Continue\r\n\r\n");
  }
  parser_->body_limit(max_body_);
  // The chunks' framing may take as much again as the body.
  const error_code error = co_await parse(2 * max_body_ + kMaxHeadBytes, &sink);
  if (is_over_limit(error)) throw body_too_large(max_body_);
  if (error == asio::error::timed_out) throw too_slow();
  if (error) throw malformed("the body is cut short, or its chunks are damaged");
  read_whole_ = true;
  // Nothing reads the socket until the reply has been sent, but a hang-up must cancel the work.
  socket_.async_wait(tcp::socket::wait_read,
                     [self = shared_from_this()](error_code) { self->check_hang_up(); });
}

awaitable<bool> Connection::write(std::string_view first, std::string_view second) {
  std::array<asio::const_buffer, 2> left{asio::buffer(first), asio::buffer(second)};
  error_code error;
  while (!error && asio::buffer_size(left) > 0) {
    const Clock::time_point now = Clock::now();
    wait_ = {now, now + kTransferTime};
    const size_t count =
        co_await socket_.async_write_some(left, asio::redirect_error(asio::use_awaitable, error));
    wait_ = {};
    left[1] += count - std::min(count, left[0].size());
    left[0] += count;
  }
  if (error) close();
  co_return !error;
}

std::string Connection::write_head(const Reply& reply, bool streamed) {
  // HTTP/1.0, which nginx speaks by default, has no chunks: a stream ends by closing.
  const bool has_chunks = parser_->get().version() >= 11;
  // The unread rest of a request would be taken for the next one.
  closing_ = !read_whole_ || !has_chunks || !parser_->keep_alive() || draining_;
  chunked_reply_ = streamed && has_chunks;

  http::response_header<> head;
  head.result(reply.status);
  for (const auto& [name, value] : reply.headers) head.set(name, value);
  head.set(http::field::content_type, reply.content_type);
  if (chunked_reply_) head.set(http::field::transfer_encoding, "chunked");
  if (!streamed) head.set(http::field::content_length, std::to_string(reply.body.size()));
  if (closing_) head.set(http::field::connection, "close");
  std::ostringstream text;
  text << head;
  return std::move(text).str();
}

std::string Connection::as_chunk(std::string_view piece) const {
  return chunked_reply_ ? fmt::format("{:x}\r\n{}\r\n", piece.size(), piece) : std::string(piece);
}

awaitable<void> Connection::send(const Reply& reply) {
  const std::string head = write_head(reply, /*streamed=*/false);
  const std::string_view body = head_.method == "HEAD" ? std::string_view() : reply.body;
  co_await write(head, body);
}

awaitable<void> Connection::begin_stream(const Reply& reply) {
  const std::string head = write_head(reply, /*streamed=*/true);
  co_await write(head);
}

awaitable<bool> Connection::send_piece(std::string_view piece) {
  const std::string chunk = as_chunk(piece);
  co_return co_await write(chunk);
}

awaitable<void> Connection::end_stream(std::string_view last_piece) {
  const std::string chunk = as_chunk(last_piece);
  const std::string end = last_piece.empty() ? "" : as_chunk("");  // an empty chunk ends the body
  co_await write(chunk, end);
}

awaitable<void> Connection::linger() {
  if (!closing_ || read_whole_) co_return;
  error_code error;
  std::ignore = socket_.shutdown(tcp::socket::shutdown_send, error);
  read_deadline_ = Clock::now() + kLingerTime;
  while (!error) {
    input_.clear();
    error = co_await receive();
  }
}

bool Connection::has_input() const {
  error_code ignored;
  return socket_.available(ignored) > 0;
}

/// Unlike a read, POLLRDHUP sees a hang-up behind the bytes of a pipelined request.
void Connection::check_hang_up() {
  pollfd event{.fd = socket_.native_handle(), .events = POLLRDHUP};
  if (poll(&event, 1, 0) > 0) abandon();
}

void Connection::check(Clock::time_point now) {
  if (!socket_.is_open()) return;
  if (now >= wait_.deadline) socket_.cancel();
  // The wait in `read_body` ends at the first pipelined byte, and misses a hang-up after that.
  if (wait_.since == kNever) check_hang_up();
}

void Connection::drain() {
  draining_ = true;
  if (idle_ && socket_.is_open() && !has_input()) socket_.cancel();
}

void Connection::close() {
  error_code ignored;
  std::ignore = socket_.close(ignored);
  wait_ = {};
  abandon();
}

}  // namespace cria::server
