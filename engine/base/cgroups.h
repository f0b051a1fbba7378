#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

namespace cria {

/// The folders whose files limit this process's use of `controller`, such as "cpu": that of its own
/// cgroup, of version 1 or 2, and those of the groups above it, as far as they are mounted. `root`
/// is the folder that holds proc/ and sys/.
std::vector<std::filesystem::path> cgroup_folders(std::string_view controller,
                                                  const std::filesystem::path& root);

}  // namespace cria
