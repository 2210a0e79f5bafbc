// Element-wise stages, and the step that computes and stores the results of every kind of stage.

#pragma once

#include "memory.h"

namespace tilefold::gpu {

/// Computes and stores a vector of results, from what was loaded for it and each lane's state.
template <class S, class State, int kLanes>
TILEFOLD_INLINE void store_results(const Part<S>& part, const Place<S>& place,
                                   const typename S::Outputs::Loaded& loaded, const State (&states)[kLanes]) {
  typename S::Outputs::Values values[kLanes];
#pragma unroll
  for (int lane = 0; lane < kLanes; ++lane) {
    values[lane] = S::Outputs::compute(loaded, lane, part.arguments.scalars, states[lane]);
    if constexpr (S::kHasChecks) {
      if (const unsigned long long failed = S::Outputs::failures(values[lane]); failed != 0 && place.stores(lane))
        atomicOr(pointer<unsigned long long>(part.arguments.failures), failed);
    }
  }
  S::Outputs::store(part, place, values);
}

template <class S>
TILEFOLD_INLINE void map(const Part<S>& part) {
  using Index = typename S::Index;
  constexpr Index kPerBlock = kThreads * S::kSteps;
  const Nothing states[S::kLanes] = {};
  for (Index first = part.block * kPerBlock; first < part.kept_points(); first += part.blocks * kPerBlock) {
    Place<S> places[S::kSteps];
    typename S::Outputs::Loaded loaded[S::kSteps];
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      places[step] = part.at_kept(first + step * kThreads + threadIdx.x);
      loaded[step] = S::Outputs::load(part, places[step]);
    }
#pragma unroll
    for (int step = 0; step < S::kSteps; ++step) {
      if (places[step].is_live) store_results(part, places[step], loaded[step], states);
    }
  }
}

/// For a map whose operands are dense along different axes, as in `a + b.T`. The second of those counts as the reduced
/// axis. Each thread takes a square of S::kSteps vectors, and each warp a patch of those, so that both kinds of operand
/// are read in whole sectors without a detour through shared memory.
template <class S>
TILEFOLD_INLINE void map_crosswise(const Part<S>& part) {
  using Index = typename S::Index;
  constexpr uint32_t kWidth = kThreads / S::kTeam;
  const auto groups = static_cast<uint32_t>(part.arguments.groups);
  const Place<S> column = part.at_kept(static_cast<Index>(blockIdx.x / groups) * kWidth + threadIdx.x % kWidth);
  const Index first = (static_cast<Index>(blockIdx.x % groups) * S::kTeam + threadIdx.x / kWidth) * S::kSteps;
  const Nothing states[S::kLanes] = {};
  Place<S> places[S::kSteps];
  typename S::Outputs::Loaded loaded[S::kSteps];
#pragma unroll
  for (int step = 0; step < S::kSteps; ++step) {
    places[step] = part.at_reduced(column, first + step, first + step < part.reduced_points());
    places[step].step = step;
#pragma unroll
    for (int operand = 0; operand < S::kOperands; ++operand) {
      if (S::is_crosswise(operand)) places[step].offsets[operand] = places[0].offsets[operand];
    }
    loaded[step] = S::Outputs::load(part, places[step]);
  }
#pragma unroll
  for (int step = 0; step < S::kSteps; ++step) store_results(part, places[step], loaded[step], states);
}

}  // namespace tilefold::gpu
