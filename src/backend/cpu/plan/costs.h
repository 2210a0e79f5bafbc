#pragma once

#include <algorithm>

#include "support/arithmetic.h"
#include "tilefold/platform.h"

namespace tilefold {

// Costs are in the unit of Stage::work: the bytes that one core could sum in the time. `benchmarks/tuning.py` shows how
// far the plans that they lead to are from the best.

/// Claiming a task, and finding its place in the arrays.
inline constexpr double kTaskCost = 5000;
/// Calling compiled code on a tile.
inline constexpr double kTileCost = 1500;
/// Jumping to another contiguous stretch of memory that is in cache.
inline constexpr double kNearStretchCost = 64;
/// The same in main memory, for one of several rows that are read side by side.
inline constexpr double kRowStretchCost = 1024;
/// The same for the only stream that is read, which wastes all that was prefetched.
inline constexpr double kLoneStretchCost = 4096;
/// Passing one byte of a partial state, or of a carry, between cores.
inline constexpr double kPartialCost = 6;
/// The part of a task for which the cores wait at the end, when one has fallen behind.
inline constexpr double kStragglerShare = 0.05;
/// A task this short is over before another core could have taken a part of it.
inline constexpr double kShortTaskCost = 500'000;
/// Compiled code cannot be interrupted, so no tile of a map is more work than this, which takes about a twentieth of a
/// second.
inline constexpr double kMaxTileCost = 1 << 30;
inline constexpr int64_t kFirstCacheBytes = 32 << 10;
/// Runners take tiles in batches, so that no core has more tasks than this.
inline constexpr int64_t kMaxTasksPerCore = 16;
/// The same for a custom operation, whose tiles may differ widely in cost.
inline constexpr int64_t kMaxBodyTasksPerCore = 64;
/// Copying a tile's columns for a pairwise fold costs as much as folding them with this many rows.
inline constexpr double kPairwiseSetupRows = 8;

/// In the unit of Function::cost. From about here on, a loop waits for its arithmetic rather than for memory.
inline constexpr int64_t kExponentialCost = 12;

/// How many cores are worth starting for this much work.
inline int64_t cores_for(double work, const Platform& platform) {
  const double paid_for = work / static_cast<double>(std::max<int64_t>(platform.min_core_bytes, 1));
  return static_cast<int64_t>(std::clamp<double>(paid_for, 1, static_cast<double>(platform.cores)));
}

/// The time until the last core is done. `largest_share` is the part of all the work that the largest task has.
inline double makespan(double work, int64_t tasks, double largest_share, int64_t cores) {
  if (cores == 1) return work;
  const double even = work * largest_share * static_cast<double>(ceil_div(tasks, cores));
  return std::min(even, work / static_cast<double>(cores) + work * largest_share) +
         kStragglerShare * std::max(work * largest_share - kShortTaskCost, 0.0);
}

/// From 0 while `bytes` are at most `capacity`, to nearly 1 when they are many times that.
inline double overflow_share(double bytes, double capacity) { return bytes <= capacity ? 0 : 1 - capacity / bytes; }

inline double cost_of_a_stretch(double core_bytes, const Platform& platform, bool is_lone) {
  return kNearStretchCost + overflow_share(core_bytes, static_cast<double>(platform.local_bytes)) *
                                (is_lone ? kLoneStretchCost : kRowStretchCost);
}

}  // namespace tilefold
