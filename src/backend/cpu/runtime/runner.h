#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "backend/cpu/abi.h"
#include "backend/executable.h"
#include "backend/plan/tiling.h"
#include "runtime/thread_pool.h"

namespace tilefold::cpu {

/// What a stage needs to know of the kernel around it.
struct Surroundings {
  int64_t threads = 1;
  /// For each operand that an earlier stage has brought into the cache: the way to its next tile, which is the only
  /// thing left to prefetch, or 0.
  std::vector<std::optional<int64_t>> next_tile_bytes = {};
  /// The outputs are too large for any cache, and nothing reads them soon.
  bool streams_stores = false;
  /// The elements are too many for the caches.
  bool reads_memory = false;
};

/// A line that is stored partly past the cache and partly into it is very slow, so rows that end within a line are
/// streamed only from this length on.
inline constexpr int64_t kMinRaggedRowBytes = 2048;

/// `usual` is how a run stores that is neither a dry run nor in place.
inline Storing storing_for(RunMode mode, Storing usual) {
  if (mode == RunMode::Store) return usual;
  return mode == RunMode::DryRun ? Storing::Never : Storing::Once;
}

/// Stores that pass the cache reach other threads in no order, until this.
inline void complete_streamed_stores() {
#if defined(__x86_64__)
  _mm_sfence();
#endif
}

// A run's *findings* are a bit for each check that failed, and these two for the processor's flags.
inline constexpr uint64_t kOverflowed = uint64_t{1} << (kMaxChecks + 1);
inline constexpr uint64_t kUnderflowed = uint64_t{1} << (kMaxChecks + 2);

/// Runs work that gives failed checks, and gives its findings.
template <class Work>
uint64_t findings_of(const Work& work) {
  // Earlier work on this thread must not be taken for this.
  take_range_flags();
  const uint64_t failed = work();
  const RangeFlags flags = take_range_flags();
  return failed | (flags.has_overflowed ? kOverflowed : 0) | (flags.has_underflowed ? kUnderflowed : 0);
}

/// As parallel_for, for tasks that give failed checks. Gives the findings of all.
template <class Task>
uint64_t run_tasks(int64_t tasks, int64_t threads, const Task& task) {
  std::atomic<uint64_t> all = 0;
  parallel_for(tasks, threads, [&](int64_t i) {
    if (const uint64_t findings = findings_of([&] { return task(i); })) all |= findings;
  });
  return all;
}

/// Walks one problem's tiles, and calls its compiled code.
class Runner {
 public:
  Runner() = default;
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  virtual ~Runner() = default;

  /// `origin` holds the addresses. A runner on one thread may be lent `scratch_bytes()` of scratch; given none, it uses
  /// each thread's own. Returns its findings.
  virtual uint64_t run(const Cursor& origin, RunMode mode, std::byte* scratch) const = 0;

  using Report = std::function<void(int64_t tile, uint64_t findings)>;
  /// Runs the `chosen` tiles, or all if there are none, and reports those that have findings, from any thread. A runner
  /// that cannot run its tiles apart counts as one tile.
  virtual void run_tiles(const Cursor& origin, RunMode mode, std::byte* scratch, std::span<const int64_t> /*chosen*/,
                         const Report& report) const {
    if (const uint64_t findings = run(origin, mode, scratch)) report(0, findings);
  }
  virtual int64_t scratch_bytes() const = 0;
};

Cursor origin_of(const Stage& stage, const Frame& frame);
/// Whether every one is too large for any cache.
bool has_large_outputs(const Stage& stage);

/// A plain runner, which also rescues the stage's statistics if it has any.
std::unique_ptr<Runner> runner_for(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
/// One of those that follow.
std::unique_ptr<Runner> plain_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> fold_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> scan_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> map_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> window_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
std::unique_ptr<Runner> keyed_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);

}  // namespace tilefold::cpu
