#pragma once

#include <CLI/CLI.hpp>

#include <string>
#include <string_view>
#include <vector>

namespace cria::cli {

/// The shells' scripts run `cria __complete WORD...`, with the words after "cria" up to the cursor.
inline constexpr std::string_view kCompleteWord = "__complete";

/// Prints "files" if the shell should complete the last word as a path. Otherwise prints "words",
/// then a line for each word that it may become, with a tab before its description.
void print_completions(const CLI::App& app, std::vector<std::string> words);

}  // namespace cria::cli
