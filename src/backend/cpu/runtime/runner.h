#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <ranges>
#include <span>
#include <vector>

#include "backend/cpu/abi.h"
#include "backend/cpu/plan/costs.h"
#include "backend/cpu/plan/form.h"
#include "backend/cpu/plan/transposition.h"
#include "backend/cpu/runtime/code_source.h"
#include "backend/cpu/runtime/tape.h"
#include "backend/executable.h"
#include "backend/plan/tiling.h"
#include "runtime/thread_pool.h"

namespace tilefold::cpu {

/// What a stage needs to know of the kernel around it.
struct Surroundings {
  const CodeSource* code = nullptr;
  int64_t threads = 1;
  /// For each operand that an earlier stage has brought into the cache: the distance to its next tile, which is all
  /// that is left to prefetch, or 0 if it has none.
  std::vector<std::optional<int64_t>> next_tile_bytes = {};
  /// The outputs are too large for any cache, and nothing reads them soon.
  bool streams_stores = false;
  /// The elements are too many for the caches.
  bool reads_memory = false;
  /// The outputs are too large for the cores' own caches, so a store waits unless its line has been prefetched.
  bool has_far_outputs = false;
};

/// Mixing non-temporal and ordinary stores in one cache line is very slow. So rows that end within a line use
/// non-temporal stores only if they are at least this long.
inline constexpr int64_t kMinRaggedRowBytes = 2048;

/// Gives `usual` unless the run is a dry run or in place.
inline Storing storing_for(RunMode mode, Storing usual) {
  if (mode == RunMode::Store) return usual;
  return mode == RunMode::DryRun ? Storing::Never : Storing::Once;
}

// A run's *findings* have a bit for each check that failed, and these two for the processor's floating-point flags.
inline constexpr uint64_t kOverflowed = uint64_t{1} << (kMaxChecks + 1);
inline constexpr uint64_t kUnderflowed = uint64_t{1} << (kMaxChecks + 2);

/// Runs `work`, which returns the bits of failed checks, and adds the processor's flags to those.
template <class Work>
uint64_t findings_of(const Work& work) {
  // Clears the flags that earlier work on this thread has raised.
  take_range_flags();
  const uint64_t failed = work();
  const RangeFlags flags = take_range_flags();
  return failed | (flags.has_overflowed ? kOverflowed : 0) | (flags.has_underflowed ? kUnderflowed : 0);
}

/// Like `parallel_for`, for tasks that return the bits of failed checks. Gives the findings of all tasks together.
template <class Task>
uint64_t run_tasks(int64_t tasks, int64_t threads, const Task& task) {
  std::atomic<uint64_t> all = 0;
  parallel_for(tasks, threads, [&](int64_t i) {
    if (const uint64_t findings = findings_of([&] { return task(i); })) all |= findings;
  });
  return all;
}

/// The same for `count` pieces of work that may be tiny. Each task gets a *batch*, which is a range of their indices.
template <class Task>
uint64_t run_batches(int64_t count, int64_t threads, const Task& task) {
  const int64_t size = ceil_div(count, threads * kMaxTasksPerCore);
  return run_tasks(ceil_div(count, size), threads,
                   [&](int64_t i) { return task(std::views::iota(i * size, std::min((i + 1) * size, count))); });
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
  /// Runs the `chosen` tiles, or all tiles if that is empty, and reports those that have findings, from any thread. A
  /// runner that cannot run its tiles separately counts as one tile.
  virtual void run_tiles(const Cursor& origin, RunMode mode, std::byte* scratch, std::span<const int64_t> /*chosen*/,
                         const Report& report) const {
    if (const uint64_t findings = run(origin, mode, scratch)) report(0, findings);
  }
  virtual int64_t scratch_bytes() const = 0;

  /// Compiles now what only unusual data would need.
  virtual void compile_ahead(Ahead /*what*/) const {}
  /// Writes the calls of a run on the tape, without making them. False if a run is more than such calls.
  virtual bool record(const Cursor& /*origin*/, RunMode /*mode*/, Tape& /*tape*/) const { return false; }
};

Cursor origin_of(const Stage& stage, const Frame& frame);

/// A plain runner, or one that also rescues the stage's statistics (kernel/rescue.h) if it has any.
std::unique_ptr<Runner> runner_for(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);
/// Chooses the loop form, finds its code, and runs the stage exactly as it is. Null if there is no such code.
std::unique_ptr<Runner> plain_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);

/// For a sort stage, which has maps for its sweeps and no loop form of its own.
std::unique_ptr<Runner> sort_runner(const Problem& problem, const Tiling& tiling, const Surroundings& surroundings);

// The parts of `plain_runner`, one for each kind.
std::unique_ptr<Runner> make_runner(const MapForm&, const StageCode&, const Problem&, const Tiling&,
                                    const Surroundings&);
std::unique_ptr<Runner> make_runner(const Transposition&, const StageCode&, const Problem&, const Surroundings&);
std::unique_ptr<Runner> make_runner(const FoldForm&, const StageCode&, const Problem&, const Tiling&,
                                    const Surroundings&);
std::unique_ptr<Runner> make_runner(const ScatterForm&, const StageCode&, const Problem&, const Tiling&,
                                    const Surroundings&);
std::unique_ptr<Runner> make_runner(const ScanForm&, const StageCode&, const Problem&, const Tiling&,
                                    const Surroundings&);
std::unique_ptr<Runner> make_runner(const WindowForm&, const StageCode&, const Problem&, const Tiling&,
                                    const Surroundings&);

}  // namespace tilefold::cpu
