#include "platform/numa.h"

#include <fmt/format.h>
#include <unistd.h>

#include <set>
#include <system_error>

namespace tilefold {

CpuSet allowed_cpus() {
  CpuSet allowed{};
  if (sched_getaffinity(0, sizeof(allowed), allowed.data()) == 0) return allowed;
  for (int64_t cpu = sysconf(_SC_NPROCESSORS_ONLN); cpu-- > 0;) CPU_SET_S(cpu, sizeof(allowed), allowed.data());
  return allowed;
}

std::vector<CpuSet> nodes_for_team(int64_t threads, const CpuSet& allowed, const std::filesystem::path& root) {
  if (threads != count_of(allowed)) return {};
  std::error_code ignored;
  std::set<std::filesystem::path> folders;
  for (const auto& entry : std::filesystem::directory_iterator(root / "sys/devices/system/node", ignored)) {
    if (entry.path().filename().string().starts_with("node")) folders.insert(entry.path());
  }
  std::vector<CpuSet> nodes;
  for (const std::filesystem::path& folder : folders) {
    CpuSet own{};
    for (size_t cpu = 0; cpu < 8 * sizeof(allowed); ++cpu) {
      if (CPU_ISSET_S(cpu, sizeof(allowed), allowed.data()) && exists(folder / fmt::format("cpu{}", cpu), ignored))
        CPU_SET_S(cpu, sizeof(own), own.data());
    }
    if (count_of(own) == threads) return {};
    nodes.insert(nodes.end(), count_of(own), own);
  }
  return std::ssize(nodes) == threads ? nodes : std::vector<CpuSet>();
}

}  // namespace tilefold
