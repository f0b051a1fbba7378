#pragma once

#include <CLI/CLI.hpp>

#include "tools/server/options.h"

namespace cria::cli {

void add_server_flags(CLI::App& command, server::Options& options);

}  // namespace cria::cli
