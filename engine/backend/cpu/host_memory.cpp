#include "engine/backend/cpu/host_memory.h"

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>

namespace cria::cpu {
namespace {

/// The number after the word `key` in the file, or with no key, at its start.
std::optional<size_t> read_number(const char* path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string word; !key.empty() && file >> word && word != key;) {
  }
  size_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

size_t free_host_memory() {
  const std::optional<size_t> kibibytes = read_number("/proc/meminfo", "MemAvailable:");
  const size_t available = kibibytes ? *kibibytes << 10 : SIZE_MAX;
  const std::optional<size_t> limit = read_number("/sys/fs/cgroup/memory.max");
  if (!limit) return available;
  // The kernel can drop cached files, so only anonymous memory counts against the limit.
  const size_t used = read_number("/sys/fs/cgroup/memory.stat", "anon").value_or(0);
  return std::min(available, *limit - std::min(*limit, used));
}

}  // namespace cria::cpu
