#include "platform/host.h"

#include <fmt/format.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

#include "support/arithmetic.h"

#if defined(__x86_64__)
#include <cpuid.h>
#endif

namespace tilefold {
namespace {

namespace fs = std::filesystem;

int64_t affinity_cores() {
  std::array<cpu_set_t, 8> allowed{};  // One set holds only 1,024 CPUs.
  if (sched_getaffinity(0, sizeof(allowed), allowed.data()) != 0) return sysconf(_SC_NPROCESSORS_ONLN);
  return CPU_COUNT_S(sizeof(allowed), allowed.data());
}

int64_t configured(int name, int64_t when_unknown) {
  const int64_t value = sysconf(name);
  return value > 0 ? value : when_unknown;
}

int64_t vector_bytes() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx512f")) return 64;
  if (__builtin_cpu_supports("avx2")) return 32;
#endif
  return 16;
}

/// No limit is written as "max" in version 2, which reads as 0, and as -1 in version 1.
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

}  // namespace

std::optional<int64_t> cgroup_core_quota(const fs::path& root) {
  std::optional<int64_t> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path)) {
    if (!controllers.empty() && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const fs::path mount = root / "sys/fs/cgroup" / controllers;
    for (fs::path group = fs::path(path).relative_path();; group = group.parent_path()) {
      if (const auto quota = quota_in(mount / group)) tightest = std::min(*quota, tightest.value_or(*quota));
      if (group.empty()) break;
    }
  }
  return tightest;
}

std::string host_name() {
  std::string model;
#if defined(__x86_64__)
  std::array<unsigned, 13> words{};
  for (unsigned i = 0; i < 3; ++i)
    __get_cpuid(0x80000002 + i, &words[4 * i], &words[4 * i + 1], &words[4 * i + 2], &words[4 * i + 3]);
  model = reinterpret_cast<const char*>(words.data());
  // Virtual machines give many models one name.
  __get_cpuid(1, words.data(), &words[1], &words[2], &words[3]);
  model += fmt::format(" {:x}", words[0]);
#else
  std::ifstream("/sys/devices/system/cpu/cpu0/regs/identification/midr_el1") >> model;
#endif
  std::string name = "cpu";
  bool is_parted = true;
  for (const unsigned char c : model) {
    if (c < 128 && std::isalnum(c) != 0) name.append(is_parted ? "-" : "").push_back(static_cast<char>(c));
    is_parted = c >= 128 || std::isalnum(c) == 0;
  }
  return name;
}

Platform detect_host() {
  const int64_t cores = std::max<int64_t>(affinity_cores(), 1);
  const int64_t cache_line_bytes = configured(_SC_LEVEL1_DCACHE_LINESIZE, 64);
  return {.name = "host",
          .cores = std::min({cores, cgroup_core_quota("/").value_or(cores), kMaxCores}),
          .local_bytes = configured(_SC_LEVEL2_CACHE_SIZE, 512 << 10),
          .block_bytes = cache_line_bytes,
          .cache_line_bytes = cache_line_bytes,
          .vector_bytes = vector_bytes(),
          .min_core_bytes = 256 << 10,
          .is_cpu = true,
          .max_chain = 0};
}

}  // namespace tilefold
