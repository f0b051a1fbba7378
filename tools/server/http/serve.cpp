#include "tools/server/serve.h"

#include "tools/server/http/listener.h"
#include "tools/server/http/service.h"

namespace cria::server {

void serve(const Options& options, EngineOptions engine_options,
           const std::function<Engine(const EngineOptions&)>& load) {
  Listener listener(options);
  engine_options.max_queue = options.max_queue;
  Engine engine = load(engine_options);
  Service service(engine, engine_options, options,
                  OriginPolicy(options.allowed_origins, listener.address()));
  listener.run([&](Connection& connection) { return service.serve(connection); });
}

}  // namespace cria::server
