#include <gmock/gmock.h>

#include <atomic>
#include <cfenv>
#include <latch>
#include <thread>

#include "runtime/allocator.h"
#include "runtime/disk_cache.h"
#include "runtime/files.h"
#include "runtime/thread_pool.h"
#include "support/bounded_cache.h"
#include "tilefold/error.h"

namespace tilefold {
namespace {

namespace fs = std::filesystem;

TEST(ThreadPool, RunsEveryTaskOnce) {
  for (int64_t tasks = 0; tasks < 200; ++tasks) {
    std::vector<std::atomic<int>> runs(tasks);
    parallel_for(tasks, 1 + tasks % 7, [&](int64_t task) { ++runs[task]; });
    ASSERT_EQ(std::count(runs.begin(), runs.end(), 1), tasks);
  }
}

TEST(ThreadPool, RunsTasksAtTheSameTimeInTheDefaultFloatMode) {
  std::fesetround(FE_UPWARD);
  std::latch all_running(3);
  std::array<float, 3> sums = {};
  parallel_for(3, 3, [&](int64_t task) {
    all_running.arrive_and_wait();
    const volatile float tiny = 1e-20F;
    sums[task] = 1 + tiny;
  });
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(sums, testing::Each(1));
}

TEST(ThreadPool, RunsANestedCall) {
  std::atomic<int> runs = 0;
  parallel_for(4, 4, [&](int64_t) { parallel_for(5, 4, [&](int64_t) { ++runs; }); });
  EXPECT_EQ(runs, 20);
}

TEST(ThreadPool, PassesOnAnExceptionAndSurvives) {
  const auto failing = [](int64_t task) {
    if (task == 37) throw ValueError("task 37");
  };
  EXPECT_THROW(parallel_for(64, 4, failing), ValueError);
  EXPECT_NO_THROW(parallel_for(30, 4, failing));
}

TEST(ThreadPool, ServesSeveralCallersAtOnce) {
  parallel_for(7, 7, [](int64_t) {});
  // Every task of all three loops must be running at one time.
  std::latch all_running(9);
  std::atomic<int> runs = 0;
  const auto call = [&] {
    parallel_for(3, 3, [&](int64_t) {
      ++runs;
      all_running.arrive_and_wait();
    });
  };
  std::vector<std::jthread> callers;
  for (int i = 1; i <= 3; ++i) {
    callers.emplace_back(call);
    while (runs < 3 * i) std::this_thread::yield();
  }
  callers.clear();
  EXPECT_EQ(runs, 9);
}

TEST(ThreadPool, MovesWorkersFromALongLoopToANewOne) {
  std::atomic<bool> has_begun = false;
  std::atomic<bool> is_over = false;
  const auto endless = [&](int64_t) {
    has_begun = true;
    if (is_over) throw ValueError("over");
    std::this_thread::yield();
  };
  const std::jthread first([&] { EXPECT_THROW(parallel_for(int64_t{1} << 50, 130, endless), ValueError); });
  while (!has_begun) std::this_thread::yield();
  std::latch half_of_them(60);
  parallel_for(130, 130, [&, arrivals = std::make_shared<std::atomic<int>>()](int64_t) {
    if (++*arrivals <= 60) half_of_them.arrive_and_wait();
  });
  is_over = true;
}

TEST(ThreadPool, RunsEveryTaskOnceWhenOversubscribed) {
  std::atomic<int> wrong = 0;
  const auto call = [&](int64_t seed) {
    for (int64_t round = seed; round < seed + 30; ++round) {
      std::vector<int> runs(round * 7 % 300);
      parallel_for(std::ssize(runs), 1 + round * 13 % 128, [&](int64_t task) { ++runs[task]; });
      if (std::ranges::count(runs, 1) != std::ssize(runs)) ++wrong;
    }
  };
  std::vector<std::jthread> callers;
  callers.reserve(70);
  for (int64_t i = 0; i < 70; ++i) callers.emplace_back(call, i);
  callers.clear();
  EXPECT_EQ(wrong, 0);
}

TEST(Allocator, NeverGivesOneBlockToTwoThreads) {
  std::atomic<int> shared = 0;
  parallel_for(400, 8, [&](int64_t task) {
    const auto block = std::static_pointer_cast<int64_t>(allocate((1 + task % 3 * 40) * kLargeAllocationBytes));
    *block = task;
    std::this_thread::yield();
    if (*block != task) ++shared;
  });
  release_spare_memory();
  EXPECT_EQ(shared, 0);
}

TEST(Allocator, AlignsAndReusesLargeBlocks) {
  EXPECT_EQ(reinterpret_cast<intptr_t>(allocate(100).get()) % 64, 0);
  const auto large = [] { return std::static_pointer_cast<char>(allocate(kLargeAllocationBytes + 1)); };
  *large() = 'x';
  EXPECT_EQ(*large(), 'x');
  release_spare_memory();
  EXPECT_EQ(*large(), 0);
  EXPECT_THROW(allocate(int64_t{1} << 56), MemoryError);
}

TEST(BoundedCache, StillHitsWhenKeysCycleThroughMoreThanFit) {
  constexpr int kKeys = 1500;
  BoundedCache<int> cache(1000);
  int hits = 0;
  for (int i = 0; i < 10 * kKeys; ++i) {
    const std::string key = std::to_string(i % kKeys);
    hits += cache.find(key) ? 1 : 0;
    cache.insert(key, std::make_shared<int>(i));
  }
  EXPECT_GT(hits, 4 * kKeys);
  EXPECT_EQ(cache.size(), 1000);
}

TEST(BoundedCache, KeepsWhatIsInUse) {
  BoundedCache<int> cache(8);
  cache.insert("busy", std::make_shared<int>(-1));
  for (int i = 0; i < 100; ++i) {
    cache.insert(std::to_string(i), std::make_shared<int>(i));
    ASSERT_NE(cache.find("busy"), nullptr);
    ASSERT_LE(cache.size(), 8);
  }
  EXPECT_EQ(cache.find("0"), nullptr);
}

class DiskCacheTest : public testing::Test {
 protected:
  void SetUp() override { cache.store("key", "one\ntwo"); }
  fs::path entry() const { return fs::directory_iterator(cache.directory())->path(); }

  TemporaryDirectory scratch;
  DiskCache cache{scratch.path() / "new/cache"};
};

TEST_F(DiskCacheTest, GivesBackWhatWasStoredInAPrivateDirectory) {
  EXPECT_EQ(cache.load("key"), "one\ntwo");
  EXPECT_EQ(cache.load("other"), std::nullopt);
  EXPECT_EQ(fs::status(cache.directory()).permissions(), fs::perms::owner_all);
}

TEST_F(DiskCacheTest, MissesAnEntryCutAnywhere) {
  for (auto size = fs::file_size(entry()); size-- > 0;) {
    fs::resize_file(entry(), size);
    ASSERT_EQ(cache.load("key"), std::nullopt) << size;
  }
}

TEST_F(DiskCacheTest, MissesAnEntryThatOthersCouldHaveWritten) {
  fs::permissions(entry(), fs::perms::others_write, fs::perm_options::add);
  EXPECT_EQ(cache.load("key"), std::nullopt);
}

TEST_F(DiskCacheTest, IgnoresADirectoryThatOthersCanWrite) {
  fs::permissions(cache.directory(), fs::perms::group_write, fs::perm_options::add);
  EXPECT_EQ(cache.load("key"), std::nullopt);
  cache.store("other", "three");
  EXPECT_EQ(std::distance(fs::directory_iterator(cache.directory()), {}), 1);
}

TEST_F(DiskCacheTest, KeepsToItsSizeAndDropsWhatWasUsedLongestAgo) {
  constexpr int64_t kMaxBytes = 20'000;
  const DiskCache small(cache.directory(), kMaxBytes);
  for (int i = 0; i < 100; ++i) {
    int64_t bytes = 0;
    for (const fs::directory_entry& file : fs::directory_iterator(cache.directory())) {
      bytes += static_cast<int64_t>(file.file_size());
      fs::last_write_time(file, file.last_write_time() - std::chrono::seconds(1));
    }
    ASSERT_LE(bytes, kMaxBytes);
    ASSERT_EQ(small.load("key"), "one\ntwo");
    small.store(std::to_string(i), std::string(1000, 'x'));
  }
  EXPECT_EQ(small.load("0"), std::nullopt);
  EXPECT_NE(small.load("99"), std::nullopt);
}

}  // namespace
}  // namespace tilefold
