#pragma once

#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "tools/server/generation.h"
#include "tools/server/route.h"

/// The server's routes, for a caller in this process.
namespace cria::server {

/// What all such calls share. It must outlive them.
class LocalService {
 public:
  LocalService(Engine& engine, const EngineOptions& options, std::string model_name);

 private:
  friend class LocalCall;

  Metrics metrics_;
  Model model_;
  MemoryBudget budget_{SIZE_MAX};  // the caller bounds its own work
  StreamWatcher watcher_;
};

/// One request whose reply is not streamed. Dropping it cancels what is left.
class LocalCall {
 public:
  /// Starts the request, or throws `Error` or `HttpError`. The route is one that has `read`.
  LocalCall(LocalService& service, const Route& route, std::string_view body);

  /// Without its prompts' text.
  [[nodiscard]] const Task& task() const { return task_; }

  /// Waits for the reply's body, or throws as above. One thread waits for all of a service's calls.
  Json reply();
  /// From any thread.
  void cancel() { abandoned_.request_stop(); }

 private:
  StreamWatcher& watcher_;
  Allowance allowance_;
  std::stop_source abandoned_;
  StreamWatcher::Group streams_;
  Task task_;
  std::optional<Json> early_reply_;
  std::optional<Generation> generation_;
};

}  // namespace cria::server
