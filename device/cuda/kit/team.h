// The threads that share a row, and how they exchange states.

#pragma once

#include "memory.h"

namespace tilefold::gpu {

constexpr uint32_t kWarp = 32;
constexpr int kWarpBits = 5;

/// Returns the `state` of another thread of the warp. Every thread of the warp must call it.
template <class State>
TILEFOLD_INLINE State shuffled(const State& state, uint32_t thread) {
  struct Words {
    uint32_t words[(sizeof(State) + 3) / 4];
  } copy = {};
  memcpy(&copy, &state, sizeof(State));
#pragma unroll
  for (uint32_t& word : copy.words) word = __shfl_sync(0xFFFFFFFF, word, static_cast<int>(thread % kWarp));
  return op::Bitcast<State>(copy);
}

/// A block is cut into teams of a power of two threads: one thread, part of a warp, several warps or the whole block.
/// One team works on one row. If the reduced axis is innermost (kRunsAlongRows), a team's members are consecutive
/// threads. Otherwise consecutive threads belong to different teams, so that a warp's loads coalesce either way. The
/// members of a team that are in the same warp are a *crew*, and can exchange values by shuffles.
template <bool kRunsAlongRows>
class Team {
 public:
  TILEFOLD_INLINE explicit Team(int64_t bits)
      : bits_(static_cast<int>(bits)),
        pitch_bits_(kRunsAlongRows ? 0 : kThreadBits - bits_),
        crew_bits_(op::Max(op::Min(kWarpBits - pitch_bits_, bits_), 0)) {}

  TILEFOLD_INLINE uint32_t size() const { return 1U << bits_; }
  TILEFOLD_INLINE uint32_t member() const { return threadIdx.x >> pitch_bits_ & (size() - 1); }
  TILEFOLD_INLINE uint32_t per_block() const { return kThreads >> bits_; }
  TILEFOLD_INLINE uint32_t in_block() const {
    return kRunsAlongRows ? threadIdx.x >> bits_ : threadIdx.x & (per_block() - 1);
  }
  TILEFOLD_INLINE uint32_t crew_size() const { return 1U << crew_bits_; }
  TILEFOLD_INLINE uint32_t crews() const { return size() >> crew_bits_; }
  TILEFOLD_INLINE uint32_t crew() const { return member() >> crew_bits_; }
  TILEFOLD_INLINE uint32_t in_crew() const { return member() & (crew_size() - 1); }

  /// The number of items per member, rounded up.
  template <class Index>
  TILEFOLD_INLINE Index share_of(Index items) const {
    return (items + size() - 1) >> bits_;
  }

  template <class State>
  TILEFOLD_INLINE State from_crew_member(const State& state, uint32_t other) const {
    return shuffled(state, threadIdx.x + ((other - in_crew()) << pitch_bits_));
  }

  /// Calls `visit(crew, state)` for each crew in turn, with the state of its first member. Every thread of the block
  /// must call it.
  template <class State, class Visit>
  TILEFOLD_INLINE void visit_crews(const State& state, bool is_interested, const Visit& visit) const {
    if (in_crew() == 0) write(scratch<State>(crew()), state);
    __syncthreads();
#pragma unroll 1
    for (uint32_t other = 0; is_interested && other < crews(); ++other)
      visit(other, read<State>(scratch<State>(other)));
    __syncthreads();
  }

  /// The members' states, merged in their order. Only the first member gets the result.
  template <class Monoid>
  TILEFOLD_INLINE typename Monoid::State merged(typename Monoid::State state) const {
    for (uint32_t span = 1; span < crew_size(); span *= 2)
      state = Monoid::combine(state, from_crew_member(state, in_crew() + span));
    if (crews() == 1) return state;
    visit_crews(state, member() == 0, [&](uint32_t crew, const typename Monoid::State& other) {
      if (crew > 0) state = Monoid::combine(state, other);
    });
    return state;
  }

 private:
  template <class State>
  TILEFOLD_INLINE State* scratch(uint32_t crew) const {
    return reinterpret_cast<State*>(block_memory) + (crew * per_block() + in_block());
  }

  int bits_;
  int pitch_bits_;  ///< log2 of the distance between members, in threads.
  int crew_bits_;
};

/// Calls `visit(point, row, group)` for each of this team's rows and groups. All the threads of a block call it equally
/// often, so some rows are not live.
template <class S, class Visit>
TILEFOLD_INLINE void for_each_row(const Part<S>& part, const Team<S::kRunsAlongRows>& team, bool is_grouped,
                                  const Visit& visit) {
  using Index = typename S::Index;
  if (is_grouped) {
    const auto groups = static_cast<uint32_t>(part.arguments.groups);
    const Index point = static_cast<Index>(blockIdx.x / groups) * team.per_block() + team.in_block();
    return visit(point, part.at_kept(point), blockIdx.x % groups);
  }
  for (Index first = part.block * team.per_block(); first < part.kept_points(); first += part.blocks * team.per_block())
    visit(first + team.in_block(), part.at_kept(first + team.in_block()), 0);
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
  TILEFOLD_INLINE Range piece(const Team<S::kRunsAlongRows>& team) const {
    const Index share = team.share_of(end - begin);
    return {begin + team.member() * share, op::Min<Index>(begin + (team.member() + 1) * share, end)};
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
