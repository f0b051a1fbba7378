#pragma once

#include <optional>
#include <string>

#include "tools/server/http/connection.h"
#include "tools/server/http/threads.h"
#include "tools/server/metrics.h"
#include "tools/server/options.h"
#include "tools/server/origins.h"
#include "tools/server/route.h"

namespace cria::server {

/// Takes each request from its connection to its route, and the reply back. It runs on the event
/// loop's thread, and hands parsing, tokenizing and the writing of results to workers.
class Service {
 public:
  /// `engine_options` are those that made the engine.
  Service(Engine& engine, const EngineOptions& engine_options, const Options& options,
          OriginPolicy origins);

  /// Answers one request after another until the connection ends.
  awaitable<void> serve(Connection& connection);

 private:
  struct Run;

  // These return nothing if they have streamed the reply.
  awaitable<std::optional<Reply>> answer(Connection& connection);
  awaitable<std::optional<Reply>> generate(Connection& connection, const Route& route);

  [[nodiscard]] const Route& admit(const RequestHead& head) const;
  awaitable<std::string> read_body(Connection& connection);
  awaitable<Reply> collect(Run& run);
  awaitable<void> stream(Connection& connection, Run& run);
  void finish_head(const RequestHead& head, Reply& reply);
  /// The exception being handled, as the client is to see it.
  HttpError current_failure();

  const Options& options_;
  OriginPolicy origins_;
  Metrics metrics_;
  Model model_;
  int unfinished_requests_ = 0;
  bool engine_failure_reported_ = false;

  Workers readers_;
  /// Parsing and tokenizing take many times a body's size in memory, so large ones take turns.
  Workers large_body_reader_{1};
  /// Apart from the readers, so that a finished reply never waits for others' schemas to compile.
  Workers writers_{4};
};

}  // namespace cria::server
