// The threads that share a row, and how they exchange states.

#pragma once

#include "memory.h"

namespace tilefold::gpu {

constexpr uint32_t kWarp = 32;
constexpr uint32_t kWholeWarp = 0xFFFFFFFF;

/// Passes each word of the state through `shuffle`. Every thread of the warp must call it.
template <class State, class Shuffle>
TILEFOLD_INLINE State shuffled(const State& state, const Shuffle& shuffle) {
  struct Words {
    uint32_t words[(sizeof(State) + 3) / 4];
  } copy = {};
  memcpy(&copy, &state, sizeof(State));
#pragma unroll
  for (uint32_t& word : copy.words) word = shuffle(word);
  return op::Bitcast<State>(copy);
}

template <class State>
TILEFOLD_INLINE State from_lane(const State& state, uint32_t lane) {
  return shuffled(state, [&](uint32_t word) { return __shfl_sync(kWholeWarp, word, static_cast<int>(lane)); });
}

/// A block is cut into teams of a power of two threads: one thread, part of a warp, several warps or the whole block.
/// One team works on one row. If the reduced axis is innermost (kRunsAlongRows), a team's members are consecutive
/// threads. Otherwise consecutive threads belong to different teams, so that a warp's loads coalesce either way. The
/// members of a team that are in the same warp are a *crew*, and can exchange values by shuffles.
template <class S, uint32_t kMembers = S::kTeam>
class Team {
 public:
  static constexpr uint32_t kSize = kMembers;
  static constexpr uint32_t kPerBlock = S::kBlockThreads / kSize;
  /// The distance between members, in threads.
  static constexpr uint32_t kPitch = S::kRunsAlongRows ? 1 : kPerBlock;
  static constexpr uint32_t kInAWarp = (kWarp + kPitch - 1) / kPitch;
  static constexpr uint32_t kCrewSize = kInAWarp < kSize ? kInAWarp : kSize;
  static constexpr uint32_t kCrews = kSize / kCrewSize;

  static TILEFOLD_INLINE uint32_t member() { return kPerBlock == 1 ? threadIdx.x : threadIdx.x / kPitch % kSize; }
  static TILEFOLD_INLINE uint32_t in_block() { return threadIdx.x / (S::kRunsAlongRows ? kSize : 1) % kPerBlock; }
  static TILEFOLD_INLINE uint32_t crew() { return member() / kCrewSize; }
  static TILEFOLD_INLINE uint32_t in_crew() { return member() % kCrewSize; }

  template <class State>
  static TILEFOLD_INLINE State from_crew_member(const State& state, uint32_t other) {
    if constexpr (kCrewSize == 1) return state;
    // A shuffle takes its lane modulo the warp's size.
    return from_lane(state, kCrewSize == kWarp ? other : threadIdx.x + (other - in_crew()) * kPitch);
  }

  /// Calls `visit(crew, state)` for each crew in turn, with the state of its first member. Every thread of the block
  /// must call it.
  template <class State, class Visit>
  static TILEFOLD_INLINE void visit_crews(const State& state, bool is_interested, const Visit& visit) {
    if (in_crew() == 0) write(scratch<State>(crew()), state);
    __syncthreads();
    if (is_interested) {
#pragma unroll 8
      for (uint32_t other = 0; other < kCrews; ++other) visit(other, read<State>(scratch<State>(other)));
    }
    // A held row has no further block to scan, but a column may have further tracks.
    if (!S::kIsHeld || !S::kRunsAlongRows) __syncthreads();
  }

  /// The members' states, merged in their order. Only the first member gets the result.
  template <class Monoid>
  static TILEFOLD_INLINE typename Monoid::State merged(typename Monoid::State state) {
    state = merged_in_crew<Monoid, kCrewSize>(state);
    if constexpr (kCrews > 1) {
      visit_crews(state, member() == 0, [&](uint32_t crew, const typename Monoid::State& other) {
        if (crew > 0) state = Monoid::combine(state, other);
      });
    }
    return state;
  }

  /// The same for the teams of all the cluster's blocks together. Every member gets the result, with the same bits.
  template <class Monoid>
  static TILEFOLD_INLINE typename Monoid::State merged_for_all(typename Monoid::State state) {
    using State = typename Monoid::State;
    constexpr uint32_t kParts = kCrews * S::kCluster;
    // Each crew merges all the parts for itself. A few are quicker to read than to shuffle.
    constexpr uint32_t kReaders = kParts <= 8 && S::kCluster == 1 ? 1 : (kParts < kCrewSize ? kParts : kCrewSize);
    constexpr uint32_t kShare = kParts / kReaders;
    state = merged_in_crew<Monoid, kCrewSize>(state);
    if constexpr (kParts == 1) return from_crew_member(state, 0);
    if (in_crew() == 0) write(scratch<State>(crew()), state);
    if constexpr (S::kCluster > 1) {
      sync_cluster();
    } else {
      __syncthreads();
    }
#pragma unroll
    for (uint32_t i = 0; i < kShare; ++i) {
      const State part = read_part<State>(in_crew() % kReaders * kShare + i);
      state = i == 0 ? part : Monoid::combine(state, part);
    }
    return kReaders == 1 ? state : from_crew_member(merged_in_crew<Monoid, kReaders>(state), 0);
  }

 private:
  template <class Monoid, uint32_t kCount>
  static TILEFOLD_INLINE typename Monoid::State merged_in_crew(typename Monoid::State state) {
#pragma unroll
    for (uint32_t span = 1; span < kCount; span *= 2) {
      const auto from_later = [&](uint32_t word) { return __shfl_down_sync(kWholeWarp, word, span * kPitch); };
      state = Monoid::combine(state, shuffled(state, from_later));
    }
    return state;
  }

  template <class State>
  static TILEFOLD_INLINE State read_part(uint32_t part) {
    if constexpr (S::kCluster > 1) {
      return read_from_block(scratch<State>(part % kCrews), part / kCrews);
    } else {
      return read<State>(scratch<State>(part));
    }
  }

  /// Where rows are held in registers, each stage has scratch of its own, which saves it a second barrier.
  template <class State>
  static TILEFOLD_INLINE State* scratch(uint32_t crew) {
    return reinterpret_cast<State*>(block_memory + S::kScratchOffset) + (crew * kPerBlock + in_block());
  }
};

/// Calls `visit(point, row, group)` for each of this team's rows and groups. All the threads of a block call it equally
/// often, so some rows are not live.
template <class Team, class S, class Visit>
TILEFOLD_INLINE void for_each_row(const Part<S>& part, bool is_grouped, const Visit& visit) {
  using Index = typename S::Index;
  if (is_grouped) {
    const auto groups = static_cast<uint32_t>(part.arguments.groups);
    const Index point = static_cast<Index>(blockIdx.x / groups) * Team::kPerBlock + Team::in_block();
    return visit(point, part.at_kept(point), blockIdx.x % groups);
  }
  for (Index first = part.block * Team::kPerBlock; first < part.kept_points(); first += part.blocks * Team::kPerBlock)
    visit(first + Team::in_block(), part.at_kept(first + Team::in_block()), 0);
}

/// The number of rows, or *tracks*, that a thread works on at once. If the reduced axis is innermost there is one.
/// Otherwise each lane of a vector belongs to a different row.
template <class S>
constexpr int kTracks = S::kRunsAlongRows ? 1 : S::kLanes;

/// A run of reduced points.
template <class S>
struct Range {
  using Index = typename S::Index;

  static TILEFOLD_INLINE Range of_group(const Part<S>& part, Index group) {
    const auto steps = static_cast<Index>(part.arguments.group_steps);
    return {group * steps, op::Min<Index>((group + 1) * steps, part.reduced_points())};
  }

  /// This thread's part, when the range is cut into contiguous pieces, one for each member.
  template <class Team>
  TILEFOLD_INLINE Range piece() const {
    const Index share = (end - begin + Team::kSize - 1) / Team::kSize;
    return {begin + Team::member() * share, op::Min<Index>(begin + (Team::member() + 1) * share, end)};
  }

  Index begin;
  Index end;
};

/// The address in the workspace of one group's partial result for one track.
template <class T, class S>
TILEFOLD_INLINE T* partial_of(const Part<S>& part, int64_t address, uint64_t point, uint64_t group, int track) {
  return pointer<T>(address) + ((group * part.kept_points() + point) * kTracks<S> + track);
}

}  // namespace tilefold::gpu
