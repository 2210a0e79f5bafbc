#pragma once

#include <sched.h>

#include <array>
#include <cstdint>
#include <filesystem>
#include <vector>

namespace tilefold {

using CpuSet = std::array<cpu_set_t, 8>;  // One set holds only 1,024 CPUs.

/// The CPUs that the calling thread may run on.
CpuSet allowed_cpus();

inline int64_t count_of(const CpuSet& cpus) { return CPU_COUNT_S(sizeof(cpus), cpus.data()); }

/// For each thread of a team, the CPUs of the NUMA node that it should stay on. Neighbours share a node, as they do
/// the pages that they touch first. It is empty if there is one node, or if the team does not fill the allowed CPUs:
/// several small teams, of different processes, would all crowd onto the first node.
std::vector<CpuSet> nodes_for_team(int64_t threads, const CpuSet& allowed = allowed_cpus(),
                                   const std::filesystem::path& root = "/");

}  // namespace tilefold
