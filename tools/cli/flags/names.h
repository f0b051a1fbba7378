#pragma once

#include <CLI/CLI.hpp>

#include <string>
#include <vector>

namespace cria::cli {

/// Every command, whether it was given or not.
inline std::vector<const CLI::App*> commands_of(const CLI::App& app) {
  return app.get_subcommands({});
}

/// With their dashes.
inline std::vector<std::string> long_flags_of(const CLI::App& command) {
  std::vector<std::string> flags;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) flags.push_back("--" + name);
  }
  return flags;
}

}  // namespace cria::cli
