#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

namespace cria::hub {

/// Whether it has a tokenizer in any of the forms that cria reads.
bool holds_tokenizer(const std::filesystem::path& snapshot);

/// Returns whether the snapshot holds the named file, fetching it first if it can.
using ObtainFile = std::function<bool(const std::string& name)>;

/// Calls `obtain` for each file that cria reads, small ones first. Stops at a file that is
/// essential and cannot be had, and returns its name.
std::optional<std::string> obtain_checkpoint(const std::filesystem::path& snapshot, bool weights,
                                             const ObtainFile& obtain);

}  // namespace cria::hub
