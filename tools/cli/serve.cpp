#include "tools/server/serve.h"

#include <csignal>
#include <cstdlib>

#include "cria/engine.h"
#include "tools/cli/commands.h"
#include "tools/console/console.h"

namespace cria::cli {
namespace {

/// A Hub name as it is, and of a folder or file only its own: clients have no use for the path.
std::string name_of(const std::string& model) {
  if (!std::filesystem::exists(model)) return model;
  return (std::filesystem::absolute(model) / "").lexically_normal().parent_path().filename();
}

}  // namespace

int run_serve(const Arguments& arguments) {
  server::Options options = arguments.server;
  if (options.model_name.empty()) options.model_name = name_of(arguments.model);

  // Exit on SIGTERM while the model loads: a container's first process would otherwise ignore it.
  std::signal(SIGTERM, [](int number) { std::_Exit(128 + number); });
  console::Notices notices;
  server::serve(
      options, notices.attach(arguments.engine), [&](const EngineOptions& engine_options) {
        Engine engine(console::fetch_model(arguments.model, engine_options), engine_options);
        notices.show();
        return engine;
      });
  return 0;
}

}  // namespace cria::cli
