#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "tilefold/platform.h"

namespace tilefold {

/// This machine, with as many cores as the process may use now.
Platform detect_host();

/// The processor's model, in characters that are safe in the name of a file.
std::string host_name();

/// The tightest CPU quota, in cores rounded up, of the process's control groups and their ancestors. Both versions
/// of cgroups are read. `root` is where /proc and /sys are found.
std::optional<int64_t> cgroup_core_quota(const std::filesystem::path& root);

}  // namespace tilefold
