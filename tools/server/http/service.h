#pragma once

#include <optional>
#include <string>

#include "tools/server/http/connection.h"
#include "tools/server/http/threads.h"
#include "tools/server/memory_budget.h"
#include "tools/server/metrics.h"
#include "tools/server/options.h"
#include "tools/server/origins.h"
#include "tools/server/request_log.h"
#include "tools/server/route.h"
#include "tools/server/serve.h"
#include "tools/server/stream_watcher.h"

namespace cria::server {

/// Takes each request from its connection to its route, and the reply back. It runs on the event
/// loop's thread, and hands parsing, tokenizing and the writing of results to workers.
class Service {
 public:
  /// `engine_options` are those that made the main engine.
  Service(Engines& engines, const EngineOptions& engine_options, const Options& options,
          OriginPolicy origins);

  /// Wakes the requests whose streams have more, for as long as the event loop runs.
  awaitable<void> pass_on_wakeups();
  /// Answers one request after another until the connection ends.
  awaitable<void> serve(Connection& connection);

 private:
  struct Run;

  // These return nothing if they have streamed the reply.
  awaitable<std::optional<Reply>> answer(Connection& connection, Allowance& allowance,
                                         RequestRecord& record);
  awaitable<std::optional<Reply>> generate(Connection& connection, const Route& route,
                                           Allowance& allowance, RequestRecord& record);

  [[nodiscard]] const Route& admit(const RequestHead& head) const;
  awaitable<std::string> read_body(Connection& connection, Allowance& allowance);
  awaitable<Reply> collect(Run& run);
  awaitable<void> stream(Connection& connection, Run& run);
  awaitable<void> write_ending(Run& run, Work write);
  void log(const RequestHead& head, int status, const RequestRecord& record) const;
  void finish_head(const RequestHead& head, Reply& reply);
  /// The exception being handled, as the client is to see it.
  HttpError current_failure();

  const Options& options_;
  OriginPolicy origins_;
  Metrics metrics_;
  Model model_;
  std::optional<Model> embedding_model_;
  MemoryBudget budget_;
  StreamWatcher watcher_;
  int unfinished_requests_ = 0;
  bool engine_failure_reported_ = false;

  Workers readers_;
  /// Parsing and tokenizing take many times a body's size in memory, so large ones take turns.
  Workers large_body_reader_{1};
  /// A few bytes of constraint can take a second to check, and plain requests must not wait.
  Workers constraint_readers_{8};
  /// Apart from the readers, so that a finished reply never waits for new requests.
  Workers writers_{4};
  /// Writing takes a few times a reply's size in memory, so large ones take turns too.
  Workers large_reply_writer_{1};
};

}  // namespace cria::server
