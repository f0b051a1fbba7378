#include "engine/base/cgroups.h"

#include <charconv>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>

namespace cria {
namespace {

namespace fs = std::filesystem;

/// A line of /proc/self/mountinfo.
struct Mount {
  fs::path shown;  // the part of the file system that appears at `point`
  fs::path point;
  std::string type;
  std::string options;
};

/// mountinfo writes a space or a backslash in a path as a backslash and three octal digits.
fs::path unescape_path(std::string path) {
  for (size_t at = 0; (at = path.find('\\', at)) != std::string::npos; ++at) {
    const std::string_view digits = std::string_view(path).substr(at + 1, 3);
    unsigned char byte = 0;
    std::from_chars(digits.begin(), digits.end(), byte, 8);
    path.replace(at, 1 + digits.size(), 1, static_cast<char>(byte));
  }
  return path;
}

Mount read_mount(const std::string& line) {
  std::istringstream words(line);
  std::string skipped;
  std::string shown;
  std::string point;
  words >> skipped >> skipped >> skipped >> shown >> point;
  while (words >> skipped && skipped != "-") {
  }
  Mount mount{unescape_path(shown), unescape_path(point)};
  words >> mount.type >> skipped >> mount.options;
  return mount;
}

bool lists(std::string_view with_commas, std::string_view item) {
  return ("," + std::string(with_commas) + ",").find("," + std::string(item) + ",") !=
         std::string::npos;
}

/// From the lines ID:CONTROLLERS:PATH. That of version 2 has the controller "".
std::optional<fs::path> own_group(std::string_view controller, const fs::path& root) {
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(file, id, ':') &&
                                          std::getline(file, controllers, ':') &&
                                          std::getline(file, path);) {
    if (lists(controllers, controller)) return path;
  }
  return std::nullopt;
}

}  // namespace

std::vector<fs::path> cgroup_folders(std::string_view controller, const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream mounts(root / "proc/self/mountinfo");
  for (std::string line; std::getline(mounts, line);) {
    const Mount mount = read_mount(line);
    const bool is_version_1 = mount.type == "cgroup" && lists(mount.options, controller);
    if (!is_version_1 && mount.type != "cgroup2") continue;
    const std::optional<fs::path> group = own_group(is_version_1 ? controller : "", root);
    const fs::path below = group ? group->lexically_relative(mount.shown) : fs::path();
    if (below.empty() || *below.begin() == "..") continue;
    folders.push_back(root / mount.point.relative_path());
    for (const fs::path& name : below) {
      if (name != ".") folders.push_back(folders.back() / name);
    }
  }
  return folders;
}

}  // namespace cria
