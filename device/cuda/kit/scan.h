// Scans, by blocks with a carry. A team scans a block in its registers, and then moves on to the next.
//
// A long row is cut into groups instead, and takes three kernels: each group's total, the carry into each group, and
// the results. That reads the row twice, but no block ever waits for another, and the order is fixed.

#pragma once

#include "map.h"
#include "team.h"

namespace tilefold::gpu {

/// The prefixes of neighbouring elements that one thread holds.
///
/// With S::kSpreads, each earlier total is combined into every prefix as it arrives, rather than once at the end. That
/// costs more, but the last prefix of a span is then exactly the value that the next span starts from, so a cumulative
/// sum of non-negative values never decreases through rounding.
template <class S>
class Run {
 public:
  using Monoid = typename S::Merge;
  using State = typename Monoid::State;
  static constexpr int kLength = S::kLanes / kTracks<S>;

  TILEFOLD_INLINE void scan(const Part<S>& part, const Place<S>& place, const typename S::Elements::Loaded& loaded,
                            int track) {
    before_ = Monoid::identity();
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
    last_ = Monoid::combine(earlier, last_);
#pragma unroll
    for (int i = 0; S::kSpreads && i < kLength; ++i) prefixes_[i] = Monoid::combine(earlier, prefixes_[i]);
  }

  /// Sklansky's network: for spans of 1, 2, 4 and so on, each thread in an odd span adds the previous span's total.
  TILEFOLD_INLINE void follow_crew(const Team<S::kRunsAlongRows>& team) {
    for (uint32_t span = 1; span < team.crew_size(); span *= 2) {
      const State earlier = team.from_crew_member(last_, (team.in_crew() & ~(span - 1)) - 1);
      if ((team.in_crew() & span) != 0) follow(earlier);
    }
  }

  TILEFOLD_INLINE const State& last() const { return last_; }

  TILEFOLD_INLINE State prefix(int i) const {
    const int own = S::kIsExclusive ? i - 1 : i;
    if (own < 0) return before_;
    return S::kSpreads ? prefixes_[own] : Monoid::combine(before_, prefixes_[own]);
  }

 private:
  State before_;
  State prefixes_[kLength];
  State last_;
};

enum class Scanning : uint8_t { Row, GroupTotal, Group };

/// One team's scan of a row, or of one group of a row.
template <class S, Scanning kScanning>
class RowScan {
 public:
  using Index = typename S::Index;
  using Monoid = typename S::Merge;
  using State = typename Monoid::State;

  TILEFOLD_INLINE RowScan(const Part<S>& part, const Team<S::kRunsAlongRows>& team, const Place<S>& row)
      : part_(part), team_(team), row_(row) {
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
    for (; range.begin < range.end; range.begin += S::kSteps * team_.size()) scan_block(range);
  }

  typename S::Carry carries[kTracks<S>];
  State totals[kTracks<S>];  ///< The group's total so far.

 private:
  using Results = typename S::Results[S::kSteps][S::kLanes];

  /// Each crew takes a contiguous part of the block, within which its threads interleave.
  TILEFOLD_INLINE void scan_block(const Range<S>& range) {
    Place<S> places[S::kSteps];
    typename S::Elements::Loaded loaded[S::kSteps];
    typename S::Outputs::Loaded others[S::kSteps];
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      const Index point = range.begin + (team_.crew() * S::kSteps + step) * team_.crew_size() + team_.in_crew();
      places[step] = part_.at_reduced(row_, point, point < range.end);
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
#pragma unroll
    for (int step = 0; kScanning != Scanning::GroupTotal && step < S::kSteps; ++step) {
      if (places[step].is_live) store_results(part_, places[step], others[step], results[step]);
    }
  }

  TILEFOLD_INLINE void scan_track(const Place<S>* places, const typename S::Elements::Loaded* loaded, int track,
                                  Results& results) {
    Run<S> runs[S::kSteps];
    State total = Monoid::identity();
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      runs[step].scan(part_, places[step], loaded[step], track);
      runs[step].follow_crew(team_);
      if (step > 0) runs[step].follow(total);
      total =
          team_.crew_size() == 1 ? runs[step].last() : team_.from_crew_member(runs[step].last(), team_.crew_size() - 1);
    }
    if (team_.crews() > 1) {
      State before = Monoid::identity();
      team_.visit_crews(State(total), true, [&](uint32_t crew, const State& of_crew) {
        total = crew == 0 ? of_crew : Monoid::combine(total, of_crew);
        if (crew + 1 == team_.crew()) before = total;
      });
#pragma unroll
      for (Run<S>& run : runs) run.follow(before);
    }
#pragma unroll
    for (int step = 0; kScanning != Scanning::GroupTotal && step < S::kSteps; ++step) {
      if (kScanning == Scanning::Group) runs[step].follow(totals[track]);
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
  const Team<S::kRunsAlongRows>& team_;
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
  const Team<S::kRunsAlongRows> team(part.arguments.team_bits);
  for_each_row(part, team, false, [&](auto /*point*/, const Place<S>& row, uint32_t /*group*/) {
    RowScan<S, Scanning::Row> along(part, team, row);
    along.start_carries();
    along.scan({0, part.reduced_points()});
  });
}

/// The Group template's first kernel, which writes each group's total.
template <class S>
TILEFOLD_INLINE void total_groups(const Part<S>& part) {
  const Team<S::kRunsAlongRows> team(part.arguments.team_bits);
  for_each_row(part, team, true, [&](auto point, const Place<S>& row, uint32_t group) {
    RowScan<S, Scanning::GroupTotal> along(part, team, row);
    along.scan(Range<S>::of_group(part, group));
    if (team.member() != 0 || !row.is_live) return;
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
  const Team<S::kRunsAlongRows> team(part.arguments.team_bits);
  const auto groups = static_cast<uint32_t>(part.arguments.groups);
  State* const fetched = reinterpret_cast<State*>(block_memory) + team.in_block() * team.size();
  for_each_row(part, team, false, [&](auto point, const Place<S>& row, uint32_t /*group*/) {
    RowScan<S, Scanning::Row> along(part, team, row);
    along.start_carries();
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track) {
      for (uint32_t first = 0; first < groups; first += team.size()) {
        const uint32_t count = row.is_live ? op::Min(groups - first, team.size()) : 0;
        if (const uint32_t own = team.member(); own < count)
          write(fetched + own, read<State>(&handover_of(part, point, first + own, track)->total));
        __syncthreads();
        for (uint32_t i = 0; team.member() == 0 && i < count; ++i) {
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
  const Team<S::kRunsAlongRows> team(part.arguments.team_bits);
  for_each_row(part, team, true, [&](auto point, const Place<S>& row, uint32_t group) {
    RowScan<S, Scanning::Group> along(part, team, row);
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track)
      along.carries[track] = read<typename S::Carry>(&handover_of(part, row.is_live ? point : 0, group, track)->carry);
    along.scan(Range<S>::of_group(part, group));
  });
}

}  // namespace tilefold::gpu
