#include "tools/server/serve.h"

#include <csignal>
#include <cstdlib>

#include "cria/engine.h"
#include "engine/base/errors.h"
#include "tools/cli/commands.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

/// It shares the main model's device and ways of running, but none of its sizes or formats.
Engine open_embedder(const server::Options& options, const EngineOptions& main) {
  EngineOptions own;
  // The first GPU of a list. Two split models would run their collectives on the same GPUs in no
  // agreed order, which can deadlock.
  own.device = main.device.substr(0, main.device.find(','));
  own.kv_tokens = options.embedding_kv_tokens;
  own.prefix_cache = main.prefix_cache;
  own.max_queue = main.max_queue;
  own.threads = main.threads;
  own.reproducible = main.reproducible;
  own.activations = main.activations;
  own.on_log = [&](std::string_view line) {
    main.on_log("--embedding-model: " + std::string(line));
  };
  try {
    Engine engine = console::open_engine({options.embedding_model}, own);
    if (engine.info().embedding) return engine;
    throw Error(ErrorCode::invalid_option, options.embedding_model + " is not an embedding model");
  } catch (const Error& error) {
    throw with_place("--embedding-model", error);
  }
}

}  // namespace

int run_serve(const Arguments& arguments) {
  server::Options options = arguments.server;
  if (options.model_name.empty())
    options.model_name = console::name_in_replies(arguments.model.name);
  options.embedding_model_name = console::name_in_replies(options.embedding_model);

  // Exit on SIGTERM while the model loads: a container's first process would otherwise ignore it.
  std::signal(SIGTERM, [](int number) { std::_Exit(128 + number); });
  console::Notices notices;
  server::serve(options, notices.attach(arguments.engine),
                [&](const EngineOptions& engine_options) {
                  // First, since the main model's cache takes most of the memory that is left.
                  std::optional<Engine> embedder;
                  if (!options.embedding_model.empty())
                    embedder = open_embedder(options, engine_options);
                  Engine engine = console::open_engine(arguments.model, engine_options);
                  notices.show();
                  return server::Engines{std::move(engine), std::move(embedder)};
                });
  return 0;
}

}  // namespace cria::cli
