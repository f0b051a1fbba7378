#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>

#include <functional>
#include <list>
#include <memory>
#include <string>

#include "tools/server/http/connection.h"
#include "tools/server/options.h"

namespace cria::server {

/// The listening socket and the event loop, on which each connection is a coroutine.
class Listener {
 public:
  using Serve = std::function<awaitable<void>(Connection&)>;

  /// Takes the port, or throws. Clients wait until `run`.
  explicit Listener(const Options& options);

  /// The numeric address that the host's name resolved to.
  [[nodiscard]] std::string address() const;

  /// Runs `serve` for each connection, all on the calling thread. After SIGTERM or SIGINT it takes
  /// no more, and returns when they have all ended. `beside` runs on the loop until then.
  void run(Serve serve, awaitable<void> beside);

 private:
  awaitable<void> accept_connections();
  bool make_room();
  void start(tcp::socket socket);
  awaitable<void> supervise();
  void await_signal();
  void begin_drain();

  const Options& options_;
  asio::io_context loop_{1};
  tcp::acceptor acceptor_;
  /// More than the engine's queue can keep waiting, so a probe always gets in.
  size_t max_connections_;
  asio::signal_set signals_{loop_};
  asio::steady_timer tick_{loop_};  // cancel it to run `supervise` at once
  Serve serve_;
  std::list<std::shared_ptr<Connection>> connections_;
  Clock::time_point drain_start_ = Connection::kNever;
  Clock::time_point drain_end_ = Connection::kNever;
};

}  // namespace cria::server
