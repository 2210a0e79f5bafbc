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
        if (places[step].has(lane)) of_vector = Pass::add(of_vector, values[step][lane], carried);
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

/// A state for each track, and the monoid of those.
template <class S>
struct States {
  using State = States;

  static TILEFOLD_INLINE States identity() {
    States states;
#pragma unroll
    for (auto& state : states.tracks) state = S::Merge::identity();
    return states;
  }

  static TILEFOLD_INLINE States combine(States earlier, const States& later) {
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track)
      earlier.tracks[track] = S::Merge::combine(earlier.tracks[track], later.tracks[track]);
    return earlier;
  }

  static TILEFOLD_INLINE States of_leaf(const Part<S>& part, const Place<S> (&places)[S::kSteps]) {
    typename S::Elements::Loaded loaded[S::kSteps];
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) loaded[step] = S::Elements::load(part, places[step]);
    States states;
#pragma unroll
    for (int track = 0; track < kTracks<S>; ++track) {
      Leaf<S> leaf{places, track, {}};
#pragma unroll
      for (int step = 0; step < S::kSteps; ++step) {
#pragma unroll
        for (int lane = 0; lane < Leaf<S>::kWidth; ++lane)
          leaf.values[step][lane] = S::Elements::compute(loaded[step], track + lane, part.arguments.scalars);
      }
      states.tracks[track] = S::fold(leaf);
    }
    return states;
  }

  template <class Team>
  TILEFOLD_INLINE void merge() {
#pragma unroll
    for (auto& state : tracks) state = Team::template merged<typename S::Merge>(state);
  }

  typename S::Merge::State tracks[kTracks<S>];
};

/// `next()` must give the states of the range's next item, and advance `range.begin`.
template <class S, class Next>
TILEFOLD_INLINE States<S> merged_in_runs(const Range<S>& range, const Next& next) {
  States<S> all = States<S>::identity();
  while (range.begin < range.end) {
    States<S> run = States<S>::identity();
#pragma unroll 1
    for (int item = 0; item < kLeavesInARun && range.begin < range.end; ++item) run = States<S>::combine(run, next());
    all = States<S>::combine(all, run);
  }
  return all;
}

/// Only the team's first member gets the result.
template <class S>
TILEFOLD_INLINE States<S> fold_range(const Part<S>& part, const Place<S>& row, Range<S> range) {
  // Threads interleave, so that their loads coalesce. If the monoid does not commute, each takes a contiguous piece.
  constexpr uint32_t kPitch = S::kCommutes ? S::kTeam : 1;
  range = S::kCommutes ? Range<S>{range.begin + Team<S>::member(), range.end} : range.template piece<Team<S>>();
  if (!row.is_live) range.end = 0;
  States<S> states = merged_in_runs(range, [&] {
    Place<S> places[S::kSteps];
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step, range.begin += kPitch)
      places[step] = part.at_reduced(row, range.begin, range.begin < range.end);
    return States<S>::of_leaf(part, places);
  });
  states.template merge<Team<S>>();
  return states;
}

template <class S>
TILEFOLD_INLINE void finish_row(const Part<S>& part, const Place<S>& row, const States<S>& states) {
  store_results(part, row, S::Outputs::load(part, row), states.tracks);
}

/// The Base template, in which one team reduces a whole row. With no reduced points it is also the Empty template.
template <class S>
TILEFOLD_INLINE void fold(const Part<S>& part) {
  for_each_row<Team<S>>(part, false, [&](auto /*point*/, const Place<S>& row, uint32_t /*group*/) {
    const States<S> states = fold_range(part, row, {0, part.reduced_points()});
    if (Team<S>::member() == 0 && row.is_live) finish_row(part, row, states);
  });
}

/// The Group template splits each row into groups. Its first kernel writes the partial state of every group.
template <class S>
TILEFOLD_INLINE void fold_groups(const Part<S>& part) {
  for_each_row<Team<S>>(part, true, [&](auto point, const Place<S>& row, uint32_t group) {
    const States<S> states = fold_range(part, row, Range<S>::of_group(part, group));
    if (Team<S>::member() != 0 || !row.is_live) return;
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
  using Mergers = Team<S, S::kMergeTeam>;
  for_each_row<Mergers>(part, false, [&](auto point, const Place<S>& row, uint32_t /*group*/) {
    const Range<S> all = {0, row.is_live ? static_cast<uint32_t>(part.arguments.groups) : 0};
    Range<S> groups = all.template piece<Mergers>();
    States<S> states = merged_in_runs(groups, [&] {
      return read<States<S>>(partial_of<State>(part, part.arguments.partials, point, groups.begin++, 0));
    });
    states.template merge<Mergers>();
    if (Mergers::member() == 0 && row.is_live) finish_row(part, row, states);
  });
}

}  // namespace tilefold::gpu
