// The kernel's files, as container runtimes lay them out, in a folder of the test's own.

#include "engine/base/host_limits.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

#include "tests/support/temp_folder.h"

namespace cria::testing {
namespace {

constexpr size_t kGiB = size_t{1} << 30;

/// A node with 500 GiB free.
class HostLimits : public ::testing::Test {
 protected:
  HostLimits() { write("proc/meminfo", "MemTotal: 600000000 kB\nMemAvailable:  524288000 kB\n"); }

  void write(const std::string& name, const std::string& contents) const {
    std::filesystem::create_directories((root.path() / name).parent_path());
    root.write(name, contents);
  }

  void write_group(const std::string& name, const auto& value) const {
    write("sys/fs/cgroup/" + name, fmt::format("{}\n", value));
  }

  void join_version_2(const std::string& group) const {
    write("proc/self/cgroup", "0::" + group + "\n");
    write("proc/self/mountinfo",
          "21 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
          "30 21 0:26 / /sys/fs/cgroup ro,nosuid shared:4 master:2 - cgroup2 cgroup2 rw\n");
  }

  /// Beside an empty hierarchy of version 2, as under systemd. The mounts show `shown` and below.
  void join_version_1(const std::string& group, const std::string& shown) const {
    write("proc/self/cgroup",
          fmt::format("5:cpuset:/\n4:memory:{0}\n3:cpu,cpuacct:{0}\n0::/\n", group));
    write("proc/self/mountinfo",
          fmt::format("31 30 0:27 / /sys/fs/cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
                      "32 30 0:28 {0} /sys/fs/cgroup/cpu,cpuacct rw - cgroup x rw,cpu,cpuacct\n"
                      "33 30 0:29 {0} /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n"
                      "34 30 0:30 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n",
                      shown));
  }

  [[nodiscard]] size_t cpus() const { return cpu_quota(root.path()); }
  [[nodiscard]] size_t free_bytes() const { return free_host_memory(root.path()); }

  TempFolder root;
};

TEST_F(HostLimits, AreTheMachinesWhereNoGroupHasAny) {
  EXPECT_EQ(cpus(), SIZE_MAX);
  EXPECT_EQ(free_bytes(), 500 * kGiB);

  join_version_2("/");
  write_group("cpu.max", "max 100000");
  write_group("memory.max", "max");
  write_group("memory.current", kGiB);
  EXPECT_EQ(cpus(), SIZE_MAX);
  EXPECT_EQ(free_bytes(), 500 * kGiB);

  join_version_1("/", "/");
  write_group("cpu,cpuacct/cpu.cfs_quota_us", -1);
  write_group("cpu,cpuacct/cpu.cfs_period_us", 100000);
  write_group("memory/memory.limit_in_bytes", 9223372036854771712U);
  EXPECT_EQ(cpus(), SIZE_MAX);
  EXPECT_EQ(free_bytes(), 500 * kGiB);
}

TEST_F(HostLimits, OfVersion2LeaveWhatCannotBeReclaimed) {
  join_version_2("/");
  write_group("cpu.max", "250000 100000");
  write_group("memory.max", 16 * kGiB);
  write_group("memory.current", 15 * kGiB);
  write_group("memory.stat",
              fmt::format("anon {0}\nfile {1}\nshmem {2}\ninactive_file {3}\nactive_file {4}\n"
                          "slab_reclaimable {0}",
                          kGiB, 13 * kGiB, 2 * kGiB, 7 * kGiB, 4 * kGiB));
  EXPECT_EQ(cpus(), 2);
  EXPECT_EQ(free_bytes(), 13 * kGiB);
  write_group("memory.high", 8 * kGiB);
  EXPECT_EQ(free_bytes(), 5 * kGiB);
  write_group("memory.high", 2 * kGiB);
  EXPECT_EQ(free_bytes(), 0);
}

TEST_F(HostLimits, AreTheTightestOfNestedGroups) {
  join_version_2("/pods/a:b/main");
  write_group("pods/cpu.max", "800000 100000");
  write_group("pods/a:b/cpu.max", "150000 50000");
  write_group("pods/a:b/main/cpu.max", "400000 100000");
  write_group("pods/other/cpu.max", "100000 100000");
  EXPECT_EQ(cpus(), 3);

  write_group("pods/a:b/main/memory.max", 4 * kGiB);
  write_group("pods/a:b/main/memory.current", kGiB);
  write_group("pods/memory.max", 64 * kGiB);
  EXPECT_EQ(free_bytes(), 3 * kGiB);
  write_group("pods/memory.current", 62 * kGiB);
  EXPECT_EQ(free_bytes(), 2 * kGiB);
}

TEST_F(HostLimits, OfVersion1AreFoundWhereOnlyTheContainersGroupIsMounted) {
  join_version_1(R"(/docker/a\x2db c/job)", R"(/docker/a\134x2db\040c)");
  write_group("cpu,cpuacct/job/cpu.cfs_quota_us", 200000);
  write_group("cpu,cpuacct/job/cpu.cfs_period_us", 100000);
  write_group("memory/memory.limit_in_bytes", 8 * kGiB);
  write_group("memory/memory.usage_in_bytes", 4 * kGiB);
  const std::string cached =
      fmt::format("inactive_file 0\ntotal_inactive_file {}\ntotal_active_file {}", 2 * kGiB, kGiB);
  write_group("memory/memory.stat", cached);
  EXPECT_EQ(cpus(), 2);
  EXPECT_EQ(free_bytes(), 7 * kGiB);
  write_group("memory/memory.stat",
              fmt::format("hierarchical_memory_limit {}\n{}", 3 * kGiB, cached));
  EXPECT_EQ(free_bytes(), 2 * kGiB);

  join_version_1("/docker/another", "/docker/mounted");
  EXPECT_EQ(free_bytes(), 500 * kGiB);
}

TEST_F(HostLimits, GiveAThreadToEachAllowedCoreWithinTheQuota) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  EXPECT_EQ(usable_cores(root.path()), CPU_COUNT(&allowed));

  std::jthread([&] {
    cpu_set_t one{};
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(usable_cores(root.path()), 1);
  }).join();

  join_version_2("/");
  write_group("cpu.max", "50000 100000");
  EXPECT_EQ(usable_cores(root.path()), 1);

  write_group("cpu.max", "max 100000");
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &allowed)) continue;
    write(fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu), "0-999");
  }
  EXPECT_EQ(usable_cores(root.path()), 1);
}

}  // namespace
}  // namespace cria::testing
