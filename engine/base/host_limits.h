#pragma once

// How much of the machine this process may use. In a container that is less than the machine has.
// `root` is the folder that holds proc/ and sys/.

#include <cstddef>
#include <filesystem>

namespace cria {

/// The whole CPUs in the tightest quota of the process's cgroups: 0 for under one, and `SIZE_MAX`
/// for no quota.
size_t cpu_quota(const std::filesystem::path& root = "/");

/// The cores that the calling thread may run on, or the quota if that is less; at least 1.
/// Hyperthreads count once: they share the vector units and the memory bandwidth.
int usable_cores(const std::filesystem::path& root = "/");

/// For the option `threads`, where 0 is one for each usable core.
inline int thread_count(int option) { return option > 0 ? option : usable_cores(); }

/// Bytes that the process could still take. What the kernel can reclaim counts as free.
size_t free_host_memory(const std::filesystem::path& root = "/");

}  // namespace cria
