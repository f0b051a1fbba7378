#pragma once

#include <CLI/CLI.hpp>

#include <optional>
#include <string>

namespace cria::cli {

/// After a failed parse: the first word that had no place, and what was probably meant. Nothing if
/// every word had one.
std::optional<std::string> describe_unknown_word(const CLI::App& app);

}  // namespace cria::cli
