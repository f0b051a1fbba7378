#include <csignal>
#include <cstdlib>

#include "cria/engine.h"
#include "tools/cli/commands.h"
#include "tools/console/console.h"
#include "tools/server/listener.h"
#include "tools/server/service.h"

namespace cria::cli {
namespace {

/// A Hub name as it is, and of a folder only its own name: clients have no use for the path.
std::string name_of(const std::string& model) {
  if (!std::filesystem::is_directory(model)) return model;
  return (std::filesystem::absolute(model) / "").lexically_normal().parent_path().filename();
}

}  // namespace

int run_serve(const Arguments& arguments) {
  server::Options options = arguments.server;
  if (options.model_name.empty()) options.model_name = name_of(arguments.model);
  EngineOptions engine_options = arguments.engine;
  engine_options.max_queue = options.max_queue;

  // Until the listener takes over. A container's first process would ignore the signal.
  std::signal(SIGTERM, [](int number) { std::_Exit(128 + number); });
  // First, so that a port in use is found out before a long load.
  server::Listener listener(options);
  console::Notices notices;
  Engine engine(console::fetch_model(arguments.model), notices.attach(engine_options));
  notices.show();
  server::Service service(engine, engine_options, options,
                          server::OriginPolicy(options.allowed_origins, listener.address()));
  std::move(listener).run(
      [&](server::Connection& connection) { speak_http(connection, service, options.max_body); });
  return 0;
}

}  // namespace cria::cli
