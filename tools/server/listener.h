#pragma once

#include <functional>
#include <string>

#include "tools/server/connection.h"
#include "tools/server/options.h"

namespace cria::server {

/// The listening socket, and a thread for each of its connections.
class Listener {
 public:
  /// Takes the port, or throws. Clients wait until `run`. There is room for more connections
  /// than the engine's queue can keep waiting, so a probe always gets in.
  explicit Listener(const Options& options);

  /// The numeric address that the host turned out to be.
  [[nodiscard]] std::string address() const;

  /// Calls `serve` on each connection's thread. After SIGTERM or SIGINT it takes no more, and
  /// returns when they have all ended.
  void run(const std::function<void(Connection&)>& serve) &&;

 private:
  Descriptor socket_;
  std::string host_;
  size_t capacity_;
  std::chrono::seconds drain_time_;
};

}  // namespace cria::server
