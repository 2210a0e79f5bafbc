#include "platform/host.h"

#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <iterator>
#include <sstream>
#include <string>
#include <vector>

#include "platform/instruction_sets.h"
#include "platform/numa.h"
#include "platform/processor.h"
#include "support/arithmetic.h"
#include "support/environment.h"

namespace tilefold {
namespace {

namespace fs = std::filesystem;

/// On AArch64 `sysconf` gives 0, and only the kernel's files know.
int64_t second_cache_bytes() {
  if (const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE); bytes > 0) return bytes;
  int64_t kibibytes = 0;
  std::ifstream("/sys/devices/system/cpu/cpu0/cache/index2/size") >> kibibytes;
  return (kibibytes > 0 ? kibibytes : 512) << 10;
}

int64_t line_bytes() {
  const int64_t bytes = sysconf(_SC_LEVEL1_DCACHE_LINESIZE);
  return bytes > 0 ? bytes : 64;
}

/// The quota of one cgroup, in cores. Without a limit, cgroups v2 has "max", which parses as 0, and v1 has -1.
std::optional<int64_t> quota_in(const fs::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (std::ifstream limits(group / "cpu.max"); limits) {
    limits >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return ceil_div(quota, period);
}

bool lists_cpu(const std::string& controllers) { return ("," + controllers + ",").find(",cpu,") != std::string::npos; }

struct Mount {
  fs::path point;
  fs::path group = "/";  ///< The cgroup at the mount point. In a container it is the container's own.
};

/// Where the hierarchy with these controllers is mounted; version 2 lists none. A mount's name need not follow from
/// the list: RHEL 7 mounts "cpuacct,cpu" as "cpu,cpuacct".
std::vector<Mount> mounts_of(const std::string& controllers, const fs::path& root) {
  std::vector<Mount> mounts;
  std::ifstream table(root / "proc/self/mountinfo");
  for (std::string line; std::getline(table, line);) {
    // As in "33 25 0:28 /docker/ab /sys/fs/cgroup/cpu rw shared:9 - cgroup cgroup rw,cpuacct,cpu".
    std::istringstream words(line);
    const std::vector<std::string> fields(std::istream_iterator<std::string>(words), {});
    if (fields.size() < 10) continue;
    const std::string& type = fields[fields.size() - 3];
    if (controllers.empty() ? type == "cgroup2" : type == "cgroup" && lists_cpu(fields.back()))
      mounts.push_back({root / fs::path(fields[4]).relative_path(), fields[3]});
  }
  if (!mounts.empty()) return mounts;
  const fs::path usual = root / "sys/fs/cgroup";
  if (controllers.empty()) return {{usual}};
  return {{usual / controllers}, {usual / "cpu"}, {usual / "cpu,cpuacct"}};
}

}  // namespace

std::optional<int64_t> cgroup_core_quota(const fs::path& root) {
  std::optional<int64_t> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path)) {
    if (!controllers.empty() && !lists_cpu(controllers)) continue;
    for (const Mount& mount : mounts_of(controllers, root)) {
      fs::path group = fs::path(path).lexically_relative(mount.group);
      if (group.empty() || *group.begin() == "..") continue;
      for (;; group = group.parent_path()) {
        if (const auto quota = quota_in(mount.point / group)) tightest = std::min(*quota, tightest.value_or(*quota));
        if (group.empty()) break;
      }
    }
  }
  return tightest;
}

std::string host_name() {
  std::string name = "cpu";
  bool needs_hyphen = true;
  for (const unsigned char c : processor_model()) {
    if (c < 128 && std::isalnum(c) != 0) name.append(needs_hyphen ? "-" : "").push_back(static_cast<char>(c));
    needs_hyphen = c >= 128 || std::isalnum(c) == 0;
  }
  return name;
}

/// Dask, joblib and batch schedulers set OMP_NUM_THREADS so that their workers do not each take every core. It is not
/// our variable, so it only lowers the count, and a value that we cannot read is ignored. Of a list such as "4,2", the
/// first number is for the outermost loops.
int64_t default_threads(int64_t cores) {
  if (const auto own = count_from_environment("TILEFOLD_THREADS", kMaxCores)) return *own;
  int64_t openmp = 0;
  std::istringstream(environment_variable("OMP_NUM_THREADS").value_or("")) >> openmp;
  return openmp > 0 ? std::min(openmp, cores) : cores;
}

Platform cpu_platform(int64_t cores, int64_t cache_bytes, int64_t cache_line_bytes, int64_t vector_bytes) {
  return {.name = "host",
          .cores = cores,
          .local_bytes = cache_bytes,
          .block_bytes = cache_line_bytes,
          .cache_line_bytes = cache_line_bytes,
          .vector_bytes = vector_bytes,
          .min_core_bytes = 256 << 10,
          .is_cpu = true,
          .max_chain = 0};
}

Platform detect_host() {
  const int64_t cores = std::max<int64_t>(count_of(allowed_cpus()), 1);
  return cpu_platform(std::min({cores, cgroup_core_quota("/").value_or(cores), kMaxCores}), second_cache_bytes(),
                      line_bytes(), kInstructionSets[host_level()].vector_bytes);
}

}  // namespace tilefold
