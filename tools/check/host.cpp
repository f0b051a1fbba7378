#include "tools/check/host.h"

#include <sys/utsname.h>

#include <cstdlib>
#include <fstream>
#include <string_view>
#include <thread>

#include "engine/base/host_limits.h"
#include "engine/base/readable.h"

namespace cria::check {
namespace {

/// The value on the first line of the file that starts with `key`, or "unknown".
std::string look_up(const char* path, std::string_view key) {
  constexpr const char* kPadding = " \t:=\"";
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (!line.starts_with(key)) continue;
    const size_t first = line.find_first_not_of(kPadding, key.size());
    if (first == std::string::npos) break;
    return line.substr(first, line.find_last_not_of(kPadding) + 1 - first);
  }
  return "unknown";
}

std::string describe_system() {
  std::string text = look_up("/etc/os-release", "PRETTY_NAME");
  if (utsname kernel{}; uname(&kernel) == 0) {
    text += fmt::format(", {} {}, {}", kernel.sysname, kernel.release, kernel.machine);
  }
  return text;
}

}  // namespace

Facts describe_host() {
  Facts facts = {{"cria", CRIA_VERSION},
                 {"compiler", CRIA_COMPILER},
                 {"system", describe_system()},
                 {"cpu", fmt::format("{}, {} logical cores, {} usable cores",
                                     look_up("/proc/cpuinfo", "model name"),
                                     std::thread::hardware_concurrency(), usable_cores())},
                 {"free memory", readable_bytes(free_host_memory())}};
  for (const char* name : {"CRIA_CUDA_PDL", "CRIA_CUDA_TUNING", "CUDA_VISIBLE_DEVICES"}) {
    if (const char* value = std::getenv(name)) facts.emplace_back(name, value);
  }
  return facts;
}

}  // namespace cria::check
