#include <gmock/gmock.h>

#include "platform/host.h"
#include "runtime/files.h"
#include "tilefold/error.h"

namespace tilefold {
namespace {

TEST(CgroupQuota, IsTheTightestAmongTheAncestorsRoundedUp) {
  const TemporaryDirectory root;
  write_file(root.path() / "proc/self/cgroup", "0::/pod/job\n");
  write_file(root.path() / "sys/fs/cgroup/pod/job/cpu.max", "max 100000\n");
  EXPECT_EQ(cgroup_core_quota(root.path()), std::nullopt);
  write_file(root.path() / "sys/fs/cgroup/cpu.max", "800000 100000\n");
  write_file(root.path() / "sys/fs/cgroup/pod/cpu.max", "250000 100000\n");
  EXPECT_EQ(cgroup_core_quota(root.path()), 3);
}

TEST(CgroupQuota, IsReadFromVersion1) {
  const TemporaryDirectory root;
  write_file(root.path() / "proc/self/cgroup", "5:cpuset:/job\n4:cpu,cpuacct:/job\n");
  write_file(root.path() / "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  write_file(root.path() / "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cgroup_core_quota(root.path()), std::nullopt);
  write_file(root.path() / "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(cgroup_core_quota(root.path()), 1);
}

TEST(CgroupQuota, IsFoundWhereverVersion1IsMounted) {
  const TemporaryDirectory root;
  const auto limit = [&](const std::string& group, const std::string& quota) {
    write_file(root.path() / group / "cpu.cfs_period_us", "100000\n");
    write_file(root.path() / group / "cpu.cfs_quota_us", quota);
  };
  write_file(root.path() / "proc/self/cgroup", "4:cpuacct,cpu:/docker/ab/job\n");
  limit("sys/fs/cgroup/cpu,cpuacct/docker/ab", "500000");
  EXPECT_EQ(cgroup_core_quota(root.path()), 5);

  write_file(root.path() / "proc/self/mountinfo",
             "30 25 0:27 / /cgroup/sets rw - cgroup cgroup rw,cpuset\n"
             "32 25 0:28 /other /cgroup/other rw - cgroup cgroup rw,cpuacct,cpu\n"
             "33 25 0:28 /docker/ab /cgroup/time rw shared:9 - cgroup cgroup rw,cpuacct,cpu\n");
  limit("cgroup/sets", "100000");
  limit("cgroup/other", "100000");
  limit("cgroup/time", "400000");
  EXPECT_EQ(cgroup_core_quota(root.path()), 4);
  limit("cgroup/time/job", "300000");
  EXPECT_EQ(cgroup_core_quota(root.path()), 3);
}

TEST(Platform, NamesTheFieldThatIsAbsurd) {
  Platform platform = Platform::named("host");
  platform.validate();
  platform.block_bytes = 48;
  EXPECT_THAT([&] { platform.validate(); },
              testing::ThrowsMessage<ValueError>(testing::HasSubstr("block_bytes is 48; expected a power of two")));
}

}  // namespace
}  // namespace tilefold
