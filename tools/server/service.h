#pragma once

#include <atomic>
#include <mutex>
#include <string>

#include "tools/server/http.h"
#include "tools/server/metrics.h"
#include "tools/server/options.h"
#include "tools/server/origins.h"
#include "tools/server/task.h"

namespace cria::server {

/// The endpoints.
class Service final : public Handler {
 public:
  /// `engine_options` are those that made the engine.
  Service(Engine& engine, const EngineOptions& engine_options, const Options& options,
          OriginPolicy origins);

  Reply answer(const Call& call) override;
  Reply refuse(const std::string& path, const HttpError& error) override;

 private:
  Reply route(const Call& call);
  Reply generate(const Call& call, Task (*read)(Fields, const Model&));
  /// The exception being handled, as the client is to see it.
  HttpError current_error();
  void check_engine();

  Model model_;
  std::string api_key_;
  OriginPolicy origins_;
  Metrics metrics_;
  std::atomic<int> places_taken_ = 0;
  std::mutex large_body_mutex_;
  std::atomic<bool> engine_failed_ = false;
};

}  // namespace cria::server
