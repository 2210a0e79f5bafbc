#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <latch>
#include <numeric>
#include <thread>
#include <vector>

#include "platform/numa.h"
#include "runtime/process_lock.h"
#include "tilefold/tilefold.h"

namespace tilefold {
namespace {

TEST(ManyCores, AWarmCallTakesNoLockOfTheProcess) {
  const std::vector<float> values(1 << 20, 1);
  const View x(values, {1024, 1024});
  const auto centred = fuse([](const Tensor& t) { return t - mean(t); });
  const auto traced_once = fuse([](const Tensor& t) { return sum(t * t); }, "squares", Tracing::Once);
  const auto calls = [&] {
    return sum(x).item<float>() + centred(x).item<float>({0, 0}) + traced_once(x).item<float>() +
           softmax(x).item<float>({0, 0}) * 1024;
  };
  std::latch is_warm(1);
  std::latch are_locked(1);
  std::packaged_task<float()> task([&] {
    const ScopedOptions options({.threads = 1});
    calls();
    calls();
    is_warm.count_down();
    are_locked.wait();
    return calls();
  });
  std::future<float> result = task.get_future();
  // Not std::async, whose future also waits for the thread to end, which does take a lock.
  const std::jthread caller(std::move(task));
  is_warm.wait();
  std::vector<std::unique_lock<std::mutex>> locks;
  for (int i = 0; i <= static_cast<int>(Shared::Allocator); ++i) locks.push_back(lock(static_cast<Shared>(i)));
  are_locked.count_down();
  const std::future_status status = result.wait_for(std::chrono::minutes(2));
  locks.clear();
  EXPECT_EQ(status, std::future_status::ready);
  EXPECT_EQ(result.get(), (2 << 20) + 1);
}

TEST(ManyCores, CallersCompileAndRunSideBySide) {
  std::vector<double> values(1 << 19);
  std::iota(values.begin(), values.end(), 0.0);
  const auto run = [&](int64_t steps, int64_t threads) {
    const ScopedOptions options({.threads = threads});
    const auto formula = fuse([&](Tensor t) {
      for (int64_t i = 0; i < steps; ++i) t = sqrt(t + 1);
      return var(cumsum(t, {.axis = 1}));
    });
    return formula(View(values, {2, 1 << 18})).item<double>();
  };
  std::vector<std::future<double>> results;
  results.reserve(6);
  for (int64_t i = 0; i < 6; ++i) results.push_back(std::async(std::launch::async, run, i % 3, 16 << (i % 4)));
  for (int64_t i = 0; i < 6; ++i) EXPECT_EQ(results[i].get(), run(i % 3, 1));
}

TEST(ManyCores, ATeamThatFillsTheMachineStaysOnItsNodes) {
  const std::filesystem::path root = std::filesystem::path(testing::TempDir()) / std::to_string(getpid()) / "numa";
  const auto set_of = [](std::initializer_list<int> cpus) {
    CpuSet set{};
    for (const int cpu : cpus) CPU_SET_S(cpu, sizeof(set), set.data());
    return set;
  };
  for (const char* cpu : {"node0/cpu0", "node0/cpu2", "node0/cpu4", "node1/cpu1", "node1/cpu3", "node2/memory0"})
    create_directories(root / "sys/devices/system/node" / cpu);

  const std::vector<CpuSet> nodes = nodes_for_team(4, set_of({0, 1, 2, 3}), root);
  ASSERT_EQ(nodes.size(), 4);
  for (int i = 0; i < 4; ++i) {
    const CpuSet expected = set_of({i / 2, i / 2 + 2});
    EXPECT_TRUE(CPU_EQUAL_S(sizeof(CpuSet), nodes[i].data(), expected.data()));
  }
  EXPECT_TRUE(nodes_for_team(3, set_of({0, 1, 2, 3}), root).empty());
  EXPECT_TRUE(nodes_for_team(3, set_of({0, 2, 4}), root).empty());
  remove_all(root.parent_path());
}

}  // namespace
}  // namespace tilefold
