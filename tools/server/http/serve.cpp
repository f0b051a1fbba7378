#include "tools/server/serve.h"

#include "tools/server/http/listener.h"
#include "tools/server/http/service.h"

namespace cria::server {

void serve(const Options& options, EngineOptions engine_options,
           const std::function<Engines(const EngineOptions&)>& load) {
  Listener listener(options);
  engine_options.max_queue = options.max_queue;
  Engines engines = load(engine_options);
  Service service(engines, engine_options, options,
                  OriginPolicy(options.allowed_origins, listener.address()));
  listener.run([&](Connection& connection) { return service.serve(connection); },
               service.pass_on_wakeups());
}

}  // namespace cria::server
