// Reductions. Each thread folds leaves that it holds in registers, and each team merges its members' states.
// The order is fixed by the arguments alone, so the same call gives the same bits.

#pragma once

#include "map.h"
#include "team.h"

namespace tilefold::gpu {

/// Leaves are merged in runs of this many, and then the runs, so that no chain of roundings grows long.
constexpr int kLeavesInARun = 32;

/// The elements of one row (one track, see team.h) among the vectors that a thread has loaded together.
template <class S>
struct Leaf {
  static constexpr int kWidth = S::kLanes / kTracks<S>;

  /// One pass over the leaf's elements. Its result is carried into the next pass.
  template <class Pass, class Carried>
  TILEFOLD_INLINE typename Pass::Carried pass(const Carried& carried) const {
    typename Pass::State state = Pass::identity();
    int32_t count = 0;
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      if (!places[step].has(track)) continue;
      typename Pass::State of_vector = Pass::lift(values[step][0], carried);
#pragma unroll
      for (int lane = 1; lane < kWidth; ++lane) {
        if (places[step].has(lane)) of_vector = Pass::combine(of_vector, Pass::lift(values[step][lane], carried));
      }
      state = Pass::combine(state, of_vector);
      count += S::kIsRagged && kWidth > 1 ? places[step].lanes : kWidth;
    }
    return Pass::finish(count, carried, state);
  }

  const Place<S> (&places)[S::kSteps];
  int track;
  typename S::Elements::Values values[S::kSteps][kWidth];
};

/// A state for each track.
template <class S>
struct States {
  TILEFOLD_INLINE States() {
#pragma unroll
    for (auto& state : tracks) state = S::Merge::identity();
  }

  TILEFOLD_INLINE void add(int track, const typename S::Merge::State& later) {
    tracks[track] = S::Merge::combine(tracks[track], later);
  }

  TILEFOLD_INLINE void add(const States& later) {
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track) add(track, later.tracks[track]);
  }

  TILEFOLD_INLINE void add_leaf(const Part<S>& part, const Place<S>& row, Range<S> range, uint32_t pitch) {
    Place<S> places[S::kSteps];
    typename S::Elements::Loaded loaded[S::kSteps];
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      places[step] = part.at_reduced(row, range.begin + step * pitch, range.begin + step * pitch < range.end);
      loaded[step] = S::Elements::load(part, places[step]);
    }
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track) {
      Leaf<S> leaf{places, track, {}};
#pragma unroll
      for (int step = 0; step < S::kSteps; ++step) {
#pragma unroll
        for (int lane = 0; lane < Leaf<S>::kWidth; ++lane)
          leaf.values[step][lane] = S::Elements::compute(loaded[step], track + lane, part.arguments.scalars);
      }
      add(track, S::fold(leaf));
    }
  }

  TILEFOLD_INLINE void merge(const Team<S::kRunsAlongRows>& team) {
#pragma unroll
    for (auto& state : tracks) state = team.template merged<typename S::Merge>(state);
  }

  typename S::Merge::State tracks[kTracks<S>];
};

/// `add_next(run)` must add the range's next item to `run`, and advance `range.begin`.
template <class S, class AddNext>
TILEFOLD_INLINE States<S> merged_in_runs(const Range<S>& range, const AddNext& add_next) {
  States<S> all;
  while (range.begin < range.end) {
    States<S> run;
#pragma unroll 1
    for (int item = 0; item < kLeavesInARun && range.begin < range.end; ++item) add_next(run);
    all.add(run);
  }
  return all;
}

/// Only the team's first member gets the result.
template <class S>
TILEFOLD_INLINE States<S> fold_range(const Part<S>& part, const Team<S::kRunsAlongRows>& team, const Place<S>& row,
                                     Range<S> range) {
  // Threads interleave, so that their loads coalesce. If the monoid does not commute, each takes a contiguous piece.
  range = S::kCommutes ? Range<S>{range.begin + team.member(), range.end} : range.piece(team);
  if (!row.is_live) range.end = 0;
  const uint32_t pitch = S::kCommutes ? team.size() : 1;
  States<S> states = merged_in_runs(range, [&](States<S>& run) {
    run.add_leaf(part, row, range, pitch);
    range.begin += S::kSteps * pitch;
  });
  states.merge(team);
  return states;
}

template <class S>
TILEFOLD_INLINE void finish_row(const Part<S>& part, const Place<S>& row, const States<S>& states) {
  store_results(part, row, S::Outputs::load(part, row), states.tracks);
}

/// The Base template, in which one team reduces a whole row. With no reduced points it is also the Empty template.
template <class S>
TILEFOLD_INLINE void fold(const Part<S>& part) {
  const Team<S::kRunsAlongRows> team(part.arguments.team_bits);
  for_each_row(part, team, false, [&](auto /*point*/, const Place<S>& row, uint32_t /*group*/) {
    const States<S> states = fold_range(part, team, row, {0, part.reduced_points()});
    if (team.member() == 0 && row.is_live) finish_row(part, row, states);
  });
}

/// The Group template splits each row into groups. Its first kernel writes the partial state of every group.
template <class S>
TILEFOLD_INLINE void fold_groups(const Part<S>& part) {
  const Team<S::kRunsAlongRows> team(part.arguments.team_bits);
  for_each_row(part, team, true, [&](auto point, const Place<S>& row, uint32_t group) {
    const States<S> states = fold_range(part, team, row, Range<S>::of_group(part, group));
    if (team.member() != 0 || !row.is_live) return;
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track) {
      write(partial_of<typename S::Merge::State>(part, part.arguments.partials, point, group, track),
            states.tracks[track]);
    }
  });
}

/// The Group template's second kernel, which merges the partial states. Its teams may have a different size.
template <class S>
TILEFOLD_INLINE void merge_groups(const Part<S>& part) {
  using State = typename S::Merge::State;
  const Team<S::kRunsAlongRows> team(part.arguments.team_bits);
  for_each_row(part, team, false, [&](auto point, const Place<S>& row, uint32_t /*group*/) {
    Range<S> groups = Range<S>{0, row.is_live ? static_cast<uint32_t>(part.arguments.groups) : 0}.piece(team);
    States<S> states = merged_in_runs(groups, [&](States<S>& run) {
#pragma unroll
      for (int track = 0; track < kTracks<S>; ++track)
        run.add(track, read<State>(partial_of<State>(part, part.arguments.partials, point, groups.begin, track)));
      ++groups.begin;
    });
    states.merge(team);
    if (team.member() == 0 && row.is_live) finish_row(part, row, states);
  });
}

}  // namespace tilefold::gpu
