// Kernels whose rows stay in registers. Each thread takes the same few vectors of one row in every stage, so nothing
// passes between threads but the states of folds and scans, and there is no loop.
//
// A row too long for one block's registers is shared by a *cluster* of blocks, which read each other's shared memory.

#pragma once

#include "fold.h"
#include "scan.h"

namespace tilefold::gpu {

/// One thread's share of a row, in one stage.
template <class S>
struct HeldRow {
  using Index = typename S::Index;
  /// The vectors from one of a thread's steps to the next.
  static constexpr uint32_t kPitch = S::kHasScans ? Team<S>::kCrewSize : S::kTeam * S::kCluster;
  static constexpr int kFirstWholeStep = S::kPhase < 0 ? 0 : 1;

  static TILEFOLD_INLINE uint32_t member() { return blockIdx.x % S::kCluster * S::kTeam + Team<S>::member(); }

  TILEFOLD_INLINE HeldRow(const Arguments<S>& arguments, typename S::Registers& registers) : part(whole(arguments)) {
    part.registers = &registers;
    const Index point = static_cast<Index>(blockIdx.x / S::kCluster) * Team<S>::kPerBlock + Team<S>::in_block();
    const bool is_spare = Team<S>::kPerBlock > 1 && point >= part.kept_points();
    row = part.template moved<Kind::Kept>(part.origin, arguments.kept, is_spare ? 0 : point, true);
    row.is_spare = is_spare;
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      const Index vector = S::kHasScans ? point_in_scan<S>(step) : step * kPitch + member();
      const bool is_whole = step < S::kWholeSteps && step >= kFirstWholeStep;
      if (S::kRunsAlongRows && is_whole && step > kFirstWholeStep) {
        places[step] = places[step - 1];
        places[step].skipped += kPitch * S::kLanes;
      } else {
        places[step] = part.at_reduced(row, vector, step < S::kLiveSteps || vector < part.reduced_points(), is_whole);
      }
      places[step].step = step;
    }
  }

  Part<S> part;
  Place<S> row;
  Place<S> places[S::kSteps];
};

template <class S>
TILEFOLD_INLINE void map_held(const Arguments<S>& arguments, typename S::Registers& registers) {
  const HeldRow<S> held(arguments, registers);
  const Nothing states[S::kLanes] = {};
  typename S::Outputs::Loaded loaded[S::kSteps];
  // The compiler may not move a load above a store, so the loads run a few steps ahead.
#pragma unroll
  for (int step = -S::kStepsAhead; step < S::kSteps; ++step) {
    if (const int next = step + S::kStepsAhead; next < S::kSteps)
      loaded[next] = S::Outputs::load(held.part, held.places[next]);
    if (step >= 0) store_results(held.part, held.places[step], loaded[step], states);
  }
}

/// Every member computes the row's results, for later stages, and the first stores them. Gives false if a statistic may
/// have left the range, in this row or in any whose threads wait for these.
template <class S>
TILEFOLD_INLINE bool fold_held(const Arguments<S>& arguments, typename S::Registers& registers) {
  HeldRow<S> held(arguments, registers);
  const States<S> states = Team<S>::template merged_for_all<States<S>>(States<S>::of_leaf(held.part, held.places));
  held.row.is_spare = held.row.is_spare || HeldRow<S>::member() != 0;
  finish_row(held.part, held.row, states);
  if constexpr (S::kMayDoubt) {
    const auto loaded = S::Outputs::load(held.part, held.row);
    const bool is_sure = S::Outputs::is_sure(S::Outputs::compute(loaded, 0, arguments.scalars, states.tracks[0]));
    if constexpr (Team<S>::kCrews * S::kCluster == 1) return __ballot_sync(kWholeWarp, !is_sure) == 0;
    return Team<S>::kPerBlock == 1 ? is_sure : __syncthreads_and(is_sure) != 0;
  }
  return true;
}

template <class S>
TILEFOLD_INLINE bool scan_held(const Arguments<S>& arguments, typename S::Registers& registers) {
  const HeldRow<S> held(arguments, registers);
  RowScan<S, Scanning::Row> along(held.part, held.row);
  along.start_carries();
  return along.scan_block(held.places);
}

}  // namespace tilefold::gpu
