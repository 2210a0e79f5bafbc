#pragma once

#include <unordered_map>

#include "backend/cpu/abi.h"
#include "kernel/problem.h"
#include "scalar/evaluate.h"

namespace tilefold::cpu {

using LevelValues = WorkVector<Number>;

/// Computes a sort's levels for one run.
class Levels {
 public:
  explicit Levels(const Problem& problem);
  LevelValues at(Cursor origin) const;

 private:
  std::shared_ptr<const Stage> stage_;
  Sweep sweep_;
  Cursor step_;
  int64_t count_;
};

/// What a selection wants from a row with some number of keys.
struct WantedRanks {
  WorkVector<int64_t> ranks;  ///< They ascend, and none repeats.
  /// For each level, the index of its rank among those. The next rank follows, unless the row ends there.
  WorkVector<int64_t> places;
};

/// Evaluates a rank function once for each count that occurs.
class RankTable {
 public:
  RankTable(const Function& rank, const LevelValues& levels) : rank_(rank), levels_(levels) {}

  int64_t rank_at(int64_t count, size_t level) const;
  /// `count` is positive. The result lasts as long as the table.
  const WantedRanks& wanted(int64_t count);

 private:
  const Function& rank_;
  const LevelValues& levels_;
  std::unordered_map<int64_t, WantedRanks, std::hash<int64_t>, std::equal_to<>,
                     WorkAllocator<std::pair<const int64_t, WantedRanks>>>
      by_count_;
};

}  // namespace tilefold::cpu
