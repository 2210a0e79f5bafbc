// Scans, by blocks with a carry. A team scans a block in its registers, and then moves on to the next.
//
// The blocks of a long row go to different CUDA blocks, which pass their carries on through a chain (chain.h). A few
// long columns are cut into groups instead, and take three kernels: each group's total, the carry into each group, and
// the results.

#pragma once

#include "chain.h"
#include "map.h"
#include "statistics.h"
#include "team.h"

namespace tilefold::gpu {

/// The prefixes of neighbouring elements that one thread holds.
///
/// A cumulative sum of non-negative values must never decrease through rounding, nor change at a zero. Each thread
/// starts from exactly the value that the one before ends with, so it suffices that no prefix passes the thread's own
/// last, and that those before its final zeros equal it. A plain sum (S::kClamps) is clamped to that. With S::kSpreads,
/// each earlier total is instead combined into every prefix as it arrives, rather than once at the end.
template <class S>
class Run {
 public:
  using Monoid = typename S::Merge;
  using State = typename Monoid::State;
  static constexpr int kLength = S::kLanes / kTracks<S>;

  TILEFOLD_INLINE void scan(const Part<S>& part, const Place<S>& place, const typename S::Elements::Loaded& loaded,
                            int track) {
#pragma unroll
    for (int i = 0; i < kLength; ++i) {
      const State element = place.has(track + i)
                                ? S::element(S::Elements::compute(loaded, track + i, part.arguments.scalars))
                                : Monoid::identity();
      prefixes_[i] = last_ = i == 0 ? element : Monoid::combine(last_, element);
    }
  }

  TILEFOLD_INLINE void follow(const State& earlier) {
    before_ = Monoid::combine(earlier, before_);
    shift(earlier);
  }

  /// Sklansky's network: for spans of 1, 2, 4 and so on, each thread in an odd span adds the previous span's total.
  TILEFOLD_INLINE void follow_crew() {
#pragma unroll
    for (uint32_t span = 1; span < Team<S>::kCrewSize; span *= 2) {
      State earlier;
      // As words, the sum would be kept twice, in both types.
      if constexpr (S::kClamps && Team<S>::kCrewSize == kWarp) {
        earlier.f0 = __shfl_sync(kWholeWarp, last_.f0, static_cast<int>(span - 1), static_cast<int>(2 * span));
      } else {
        earlier = Team<S>::from_crew_member(last_, (Team<S>::in_crew() & ~(span - 1)) - 1);
      }
      if ((Team<S>::in_crew() & span) != 0) shift(earlier);
    }
    before_ = Team<S>::from_crew_member(last_, Team<S>::in_crew() - 1);
    if (Team<S>::in_crew() == 0) before_ = Monoid::identity();
  }

  TILEFOLD_INLINE const State& last() const { return last_; }

  TILEFOLD_INLINE State prefix(int i) const {
    const int own = S::kIsExclusive ? i - 1 : i;
    if (own < 0) return before_;
    if (own == kLength - 1) return last_;
    if (S::kSpreads) return prefixes_[own];
    State prefix = Monoid::combine(before_, prefixes_[own]);
    if constexpr (S::kClamps) prefix.f0 = clamped(prefix.f0, prefixes_[own].f0);
    return prefix;
  }

 private:
  /// Keeps a prefix on the side of the last one that the thread's own sums say, with one comparison. An own sum that
  /// equals the total needs whichever side gives the last prefix, so the threshold is that total or the next float.
  TILEFOLD_INLINE float clamped(float prefix, float own_sum) const {
    const float total = prefixes_[kLength - 1].f0;
    const auto threshold = op::Bitcast<float>(op::Bitcast<uint32_t>(total) + (before_.f0 + total > last_.f0 ? 1 : 0));
    return own_sum < threshold ? smaller_number(prefix, last_.f0) : larger_number(prefix, last_.f0);
  }

  TILEFOLD_INLINE void shift(const State& earlier) {
    last_ = Monoid::combine(earlier, last_);
#pragma unroll
    for (int i = 0; S::kSpreads && i < kLength; ++i) prefixes_[i] = Monoid::combine(earlier, prefixes_[i]);
  }

  State before_;
  State prefixes_[kLength];
  State last_;
};

/// The thread's vector in a block of a scan. Each crew takes a contiguous part, within which its threads interleave.
template <class S>
TILEFOLD_INLINE uint32_t point_in_scan(int step) {
  return (Team<S>::crew() * S::kSteps + step) * Team<S>::kCrewSize + Team<S>::in_crew();
}

enum class Scanning : uint8_t { Row, GroupTotal, Group, Link };

/// One team's scan of a row, or of one group of a row.
template <class S, Scanning kScanning>
class RowScan {
 public:
  using Index = typename S::Index;
  using Monoid = typename S::Merge;
  using State = typename Monoid::State;

  TILEFOLD_INLINE RowScan(const Part<S>& part, const Place<S>& row) : part_(part), row_(row) {
#pragma unroll
    for (State& total : totals) total = Monoid::identity();
  }

  TILEFOLD_INLINE void start_carries() {
    const typename S::Elements::Loaded first = S::Elements::load(part_, part_.at_reduced(row_, 0, true));
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track)
      carries[track] = S::first_carry(S::Elements::compute(first, track, part_.arguments.scalars));
  }

  TILEFOLD_INLINE void scan(Range<S> range) {
    for (; range.begin < range.end; range.begin += S::kSteps * Team<S>::kSize) scan_next(range);
  }

  /// Scans the range's first block.
  TILEFOLD_INLINE void scan_next(const Range<S>& range) {
    Place<S> places[S::kSteps];
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      const Index point = range.begin + point_in_scan<S>(step);
      places[step] = part_.at_reduced(row_, point, point < range.end);
    }
    scan_block(places);
  }

  /// Stores nothing, and gives false, if the stage has doubts that a sum stayed in range.
  TILEFOLD_INLINE bool scan_block(const Place<S> (&places)[S::kSteps]) {
    typename S::Elements::Loaded loaded[S::kSteps];
    typename S::Outputs::Loaded others[S::kSteps];
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      loaded[step] = S::Elements::load(part_, places[step]);
      if (kScanning != Scanning::GroupTotal) others[step] = S::Outputs::load(part_, places[step]);
    }
    Results results;
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track) {
      if constexpr (S::kIsSequential) {
        step_through(places, loaded, track, results);
      } else {
        scan_track(places, loaded, track, results);
      }
    }
    if constexpr (S::kMayDoubt) {
      if (!are_all_sure(others, results)) return false;
    }
#pragma unroll
    for (int step = 0; kScanning != Scanning::GroupTotal && step < S::kSteps; ++step) {
      store_results(part_, places[step], others[step], results[step]);
    }
    return true;
  }

  typename S::Carry carries[kTracks<S>];
  State totals[kTracks<S>];  ///< The group's total so far.
  const Link<S>* link = nullptr;

 private:
  using Results = typename S::Results[S::kSteps][S::kLanes];

  /// Every partial sum goes into the last result of some vector, so only those are looked at. The threads that wait for
  /// each other all get one answer.
  TILEFOLD_INLINE bool are_all_sure(const typename S::Outputs::Loaded* others, const Results& results) const {
    constexpr int kLast = S::kLanes - 1;
    bool is_sure = true;
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step)
      is_sure &=
          S::Outputs::is_sure(S::Outputs::compute(others[step], kLast, part_.arguments.scalars, results[step][kLast]));
    return Team<S>::kCrews == 1 ? __ballot_sync(kWholeWarp, !is_sure) == 0 : __syncthreads_and(is_sure) != 0;
  }

  TILEFOLD_INLINE void scan_track(const Place<S>* places, const typename S::Elements::Loaded* loaded, int track,
                                  Results& results) {
    Run<S> runs[S::kSteps];
    State total = Monoid::identity();
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      runs[step].scan(part_, places[step], loaded[step], track);
      runs[step].follow_crew();
      if (step > 0) runs[step].follow(total);
      total = Team<S>::from_crew_member(runs[step].last(), Team<S>::kCrewSize - 1);
    }
    if constexpr (Team<S>::kCrews > 1) {
      State before = Monoid::identity();
      Team<S>::visit_crews(State(total), true, [&](uint32_t crew, const State& of_crew) {
        total = crew == 0 ? of_crew : Monoid::combine(total, of_crew);
        if (crew < Team<S>::crew()) before = crew == 0 ? of_crew : Monoid::combine(before, of_crew);
      });
#pragma unroll
      for (Run<S>& run : runs) run.follow(before);
    }
    if constexpr (kScanning == Scanning::Link) link->exchange(total, carries[track], totals[track]);
#pragma unroll
    for (int step = 0; kScanning != Scanning::GroupTotal && step < S::kSteps; ++step) {
      if (kScanning != Scanning::Row) runs[step].follow(totals[track]);
#pragma unroll
      for (int i = 0; i < Run<S>::kLength; ++i)
        results[step][track + i] = S::finish(carries[track], runs[step].prefix(i));
    }
    if (kScanning == Scanning::Row) {
      carries[track] = S::advance(carries[track], total);
    } else {
      totals[track] = Monoid::combine(totals[track], total);
    }
  }

  /// For a scan that may not be reassociated. Its team is one thread.
  TILEFOLD_INLINE void step_through(const Place<S>* places, const typename S::Elements::Loaded* loaded, int track,
                                    Results& results) {
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
#pragma unroll
      for (int lane = track; lane < track + Run<S>::kLength; ++lane) {
        const State element = S::element(S::Elements::compute(loaded[step], lane, part_.arguments.scalars));
        results[step][lane] = S::finish(carries[track], S::kIsExclusive ? Monoid::identity() : element);
        if (places[step].has(lane)) carries[track] = S::advance(carries[track], element);
      }
    }
  }

  const Part<S>& part_;
  const Place<S>& row_;
};

/// What the Group template's kernels pass on for each group: the first writes `total`, and the second `carry`.
template <class S>
struct Handover {
  typename S::Merge::State total;
  typename S::Carry carry;
};

template <class S>
TILEFOLD_INLINE Handover<S>* handover_of(const Part<S>& part, uint64_t point, uint64_t group, int track) {
  return partial_of<Handover<S>>(part, part.arguments.partials, point, group, track);
}

/// The Base template, in which one team scans a whole row.
template <class S>
TILEFOLD_INLINE void scan(const Part<S>& part) {
  for_each_row<Team<S>>(part, false, [&](auto /*point*/, const Place<S>& row, uint32_t /*group*/) {
    RowScan<S, Scanning::Row> along(part, row);
    along.start_carries();
    along.scan({0, part.reduced_points()});
  });
}

/// Each CUDA block scans one block of a long row.
template <class S>
TILEFOLD_INLINE void scan_chained(const Part<S>& part) {
  const Link<S> link(part);
  const Place<S> row = part.template moved<Kind::Kept>(part.origin, part.arguments.kept, link.row(), true);
  RowScan<S, Scanning::Link> along(part, row);
  along.link = &link;
  along.start_carries();
  along.scan_next({link.block() * (S::kSteps * S::kTeam), part.reduced_points()});
}

/// The Group template's first kernel, which writes each group's total.
template <class S>
TILEFOLD_INLINE void total_groups(const Part<S>& part) {
  for_each_row<Team<S>>(part, true, [&](auto point, const Place<S>& row, uint32_t group) {
    RowScan<S, Scanning::GroupTotal> along(part, row);
    along.scan(Range<S>::of_group(part, group));
    if (Team<S>::member() != 0 || !row.is_live) return;
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track)
      write(&handover_of(part, point, group, track)->total, along.totals[track]);
  });
}

/// The second kernel, which computes the carry into each group. That is sequential, so one thread does it, and the rest
/// of its team only fetch the totals.
template <class S>
TILEFOLD_INLINE void carry_through_groups(const Part<S>& part) {
  using State = typename S::Merge::State;
  using Fetchers = Team<S, S::kMergeTeam>;
  const auto groups = static_cast<uint32_t>(part.arguments.groups);
  State* const fetched = reinterpret_cast<State*>(block_memory) + Fetchers::in_block() * Fetchers::kSize;
  for_each_row<Fetchers>(part, false, [&](auto point, const Place<S>& row, uint32_t /*group*/) {
    RowScan<S, Scanning::Row> along(part, row);
    along.start_carries();
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track) {
      for (uint32_t first = 0; first < groups; first += Fetchers::kSize) {
        const uint32_t count = row.is_live ? op::Min(groups - first, Fetchers::kSize) : 0;
        if (const uint32_t own = Fetchers::member(); own < count)
          write(fetched + own, read<State>(&handover_of(part, point, first + own, track)->total));
        __syncthreads();
        for (uint32_t i = 0; Fetchers::member() == 0 && i < count; ++i) {
          write(&handover_of(part, point, first + i, track)->carry, along.carries[track]);
          along.carries[track] = S::advance(along.carries[track], read<State>(fetched + i));
        }
        __syncthreads();
      }
    }
  });
}

/// The third kernel, which scans each group from its carry.
template <class S>
TILEFOLD_INLINE void scan_groups(const Part<S>& part) {
  for_each_row<Team<S>>(part, true, [&](auto point, const Place<S>& row, uint32_t group) {
    RowScan<S, Scanning::Group> along(part, row);
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track)
      along.carries[track] = read<typename S::Carry>(&handover_of(part, row.is_live ? point : 0, group, track)->carry);
    along.scan(Range<S>::of_group(part, group));
  });
}

}  // namespace tilefold::gpu
