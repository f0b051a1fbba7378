#include "tools/server/local_call.h"

#include <poll.h>

#include <utility>

#include "tools/server/caller.h"

namespace cria::server {

LocalService::LocalService(Engine& engine, const EngineOptions& options, std::string model_name)
    : metrics_(engine, options),
      model_{engine, metrics_, std::move(model_name), std::chrono::system_clock::now(),
             options.max_queue} {
  if (engine.info().embedding) model_.embedder = &model_;
}

LocalCall::LocalCall(LocalService& service, const Route& route, std::string_view body)
    : watcher_(service.watcher_), allowance_(service.budget_), streams_(watcher_, [] {}) {
  const JsonDocument document = parse_body(body);
  Fields fields(document, body);
  fields.refuse("stream", {false});
  TaskOrReply asked = read_for_caller(route, {}, std::move(fields), service.model_);
  if (Json* json = std::get_if<Json>(&asked)) {
    early_reply_ = std::move(*json);
    return;
  }
  task_ = std::get<Task>(std::move(asked));
  generation_.emplace(service.model_, task_, allowance_, Clock::now(), abandoned_.get_token(),
                      streams_);
}

Json LocalCall::reply() {
  if (!generation_) return early_reply_.value_or(Json());
  for (;;) {
    while (generation_->poll()) continue;  // the results will hold these parts
    if (generation_->ended()) return task_.writer->whole(generation_->finish());
    pollfd ready{.fd = watcher_.descriptor(), .events = POLLIN};
    poll(&ready, 1, -1);
    watcher_.dispatch();
  }
}

}  // namespace cria::server
