#include "engine/base/host_limits.h"

#include <sched.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <optional>
#include <set>
#include <string>
#include <thread>
#include <vector>

#include "engine/base/cgroups.h"

namespace cria {
namespace {

namespace fs = std::filesystem;

constexpr size_t kNoLimit = SIZE_MAX;

/// One of the kernel's small files. It gives no number where it is missing, or has "max" or -1.
class KernelFile {
 public:
  explicit KernelFile(const fs::path& path) {
    std::ifstream file(path);
    words_.assign(std::istream_iterator<std::string>(file), {});
  }

  [[nodiscard]] std::optional<size_t> number(size_t index = 0) const {
    const std::string_view word = index < words_.size() ? words_[index] : std::string_view();
    size_t value = 0;
    if (std::from_chars(word.begin(), word.end(), value).ec != std::errc()) return std::nullopt;
    return value;
  }

  [[nodiscard]] std::optional<size_t> number_after(std::string_view key) const {
    return number(std::ranges::find(words_, key) - words_.begin() + 1);
  }

 private:
  std::vector<std::string> words_;
};

/// The affinity mask also reflects a cgroup's cpuset.
size_t allowed_cores(const fs::path& root) {
  std::array<cpu_set_t, 8> allowed{};  // Linux has up to 8,192 CPUs
  if (sched_getaffinity(0, sizeof allowed, allowed.data()) != 0) {
    return std::thread::hardware_concurrency();
  }
  std::set<size_t> cores;  // each by its first CPU
  for (size_t cpu = 0; cpu < allowed.size() * CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET_S(cpu, sizeof allowed, allowed.data())) continue;
    const fs::path folder = root / "sys/devices/system/cpu" / ("cpu" + std::to_string(cpu));
    cores.insert(KernelFile(folder / "topology/thread_siblings_list").number().value_or(cpu));
  }
  return cores.size();
}

/// Rounded down: a thread that spins through the rest of the quota would get them all throttled.
size_t whole_cpus(std::optional<size_t> quota, std::optional<size_t> period) {
  return quota && period && *period > 0 ? *quota / *period : kNoLimit;
}

size_t cpu_quota_of(const fs::path& group) {
  const KernelFile version_2(group / "cpu.max");
  return std::min(whole_cpus(version_2.number(0), version_2.number(1)),
                  whole_cpus(KernelFile(group / "cpu.cfs_quota_us").number(),
                             KernelFile(group / "cpu.cfs_period_us").number()));
}

/// `usage` includes the `reclaimable` bytes.
size_t memory_left(size_t limit, size_t usage, size_t reclaimable) {
  const size_t held = usage - std::min(usage, reclaimable);
  return limit == kNoLimit ? kNoLimit : limit - std::min(limit, held);
}

size_t free_memory_of(const fs::path& group) {
  const KernelFile stat(group / "memory.stat");
  const auto limit = [&](const char* file) {
    return KernelFile(group / file).number().value_or(kNoLimit);
  };
  const auto usage = [&](const char* file) {
    return KernelFile(group / file).number().value_or(0);
  };
  const auto count = [&](const char* key) { return stat.number_after(key).value_or(0); };
  // Past memory.high a process is not killed, but all but stopped. The counts of cached files leave
  // out shared memory and tmpfs, which cannot be dropped.
  const size_t version_2 =
      memory_left(std::min(limit("memory.max"), limit("memory.high")), usage("memory.current"),
                  count("active_file") + count("inactive_file") + count("slab_reclaimable"));
  // The hierarchical limit covers the groups above, which a container cannot see.
  const size_t version_1 = memory_left(
      std::min(limit("memory.limit_in_bytes"),
               stat.number_after("hierarchical_memory_limit").value_or(kNoLimit)),
      usage("memory.usage_in_bytes"), count("total_active_file") + count("total_inactive_file"));
  return std::min(version_1, version_2);
}

}  // namespace

size_t cpu_quota(const fs::path& root) {
  size_t cpus = kNoLimit;
  for (const fs::path& group : cgroup_folders("cpu", root)) {
    cpus = std::min(cpus, cpu_quota_of(group));
  }
  return cpus;
}

int usable_cores(const fs::path& root) {
  return std::max(static_cast<int>(std::min(allowed_cores(root), cpu_quota(root))), 1);
}

size_t free_host_memory(const fs::path& root) {
  const auto kibibytes = KernelFile(root / "proc/meminfo").number_after("MemAvailable:");
  size_t bytes = kibibytes ? *kibibytes << 10 : kNoLimit;
  for (const fs::path& group : cgroup_folders("memory", root)) {
    bytes = std::min(bytes, free_memory_of(group));
  }
  return bytes;
}

}  // namespace cria
