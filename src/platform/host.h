#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "tilefold/platform.h"

// This is written by hand because neither cpuinfo nor hwloc reads the CPU quota of a control group, which is most of
// the work, and cpuinfo also ignores the affinity mask. They would replace only the cache sizes and the vector width,
// and add 0.3 ms and 3 ms to the first call.

namespace tilefold {

/// `cache_bytes` is the size of a core's second cache.
Platform cpu_platform(int64_t cores, int64_t cache_bytes, int64_t cache_line_bytes, int64_t vector_bytes);

/// This machine, with as many cores as the process may use now.
Platform detect_host();

/// How many threads to use on so many cores, unless an option says. Throws a ValueError if TILEFOLD_THREADS is absurd.
int64_t default_threads(int64_t cores);

/// The processor's model, in characters that are safe in a file name. It names the stored tuning file.
std::string host_name();

/// The tightest CPU quota, in cores rounded up, of the process's control groups and their ancestors. Both versions
/// of cgroups are read. `root` is where /proc and /sys are found.
std::optional<int64_t> cgroup_core_quota(const std::filesystem::path& root);

}  // namespace tilefold
