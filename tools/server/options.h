#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace cria::server {

struct Options {
  std::string host = "127.0.0.1";
  int port = 8000;                           ///< 0 takes any that is free.
  std::string api_key;                       ///< Empty lets everyone in.
  std::vector<std::string> allowed_origins;  ///< Besides local ones.
  std::string model_name;
  std::string embedding_model;  ///< A second model, as the command line names it. May be empty.
  std::string embedding_model_name;
  int embedding_kv_tokens = 8192;     ///< Its cache, which bounds its context.
  int max_queue = 512;                ///< The most unfinished requests. Each holds a socket.
  size_t max_body = size_t{8} << 20;  ///< In bytes, after decompression.
  /// The most bytes that all requests hold together.
  size_t max_buffered = size_t{512} << 20;
  /// How long requests may go on after a signal. Kubernetes waits for 30 by default.
  int drain_seconds = 25;
  bool logs_requests = true;
};

}  // namespace cria::server
