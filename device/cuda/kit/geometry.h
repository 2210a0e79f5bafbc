// Where a stage's elements lie. A stage is a struct `S` of constants and functions, which the templates take.
//
// Its axes are kept or reduced. The innermost is the *vector axis*: one step along it covers S::kLanes elements.

#pragma once

#include "primitives.h"

namespace tilefold::gpu {

/// The threads of a block, unless its rows stay in registers (rows.h).
constexpr uint32_t kThreads = 256;

struct Nothing {};

// Arguments are all 64-bit words, so that the host can list them without knowing a struct's layout.

/// Divides by multiplying (Granlund and Montgomery). The dividend's top bit must be clear.
struct Divisor {
  TILEFOLD_INLINE uint32_t quotient(uint32_t n) const {
    return (__umulhi(n, static_cast<uint32_t>(magic)) + n) >> static_cast<int>(shift);
  }
  TILEFOLD_INLINE uint64_t quotient(uint64_t n) const { return (__umul64hi(n, magic) + n) >> static_cast<int>(shift); }

  int64_t value;
  int64_t magic;
  int64_t shift;
};

template <int kOperands>
struct Axis {
  Divisor steps;
  int64_t stride_bytes[kOperands];
};

/// Outermost first. Their points are numbered row-major.
template <int kRank, int kOperands>
struct Axes {
  int64_t points;
  Axis<kOperands> axes[kRank];
};

/// The extents that are smaller in the last tile of a row of tiles.
struct Limits {
  int64_t vector_elements;
  int64_t cut_steps;  ///< Along the kept axis S::kCutAxis.
};

template <class S>
struct Arguments {
  /// The address of each operand's first element. For an operand in shared memory it is an offset in the tile's memory,
  /// and for an index array it is the first index.
  int64_t addresses[S::kOperands];
  int64_t lane_stride_bytes[S::kOperands];
  Axes<S::kKeptRank, S::kOperands> kept;
  Axes<S::kReducedRank, S::kOperands> reduced;
  int64_t group_steps;  ///< The reduced points of one group.
  int64_t groups;
  int64_t partials;  ///< The address of the groups' states.
  int64_t failures;  ///< The address of a word with a bit for each check.
  Limits limits;
  int64_t scalars[S::kScalars + 1];
};

/// The arguments of one stage of a resident kernel, which keeps a tile in shared memory between its stages.
template <class S>
struct TiledArguments {
  Arguments<S> stage;
  Axes<S::kTileRank, S::kOperands> tiles;
  Limits last_limits;
};

/// The arguments of a stage that gives several results for each row: one for each *slot*, such as a group or a place
/// in the sorted row, at each *level*, such as the `q` of a quantile.
template <class S>
struct SlottedArguments {
  Arguments<S> stage;
  Axes<2, S::kOperands> slots;  ///< The levels, and the slots.
  int64_t details[4];           ///< Each kernel gives them names of its own.
};

/// The position of one vector in every operand. A place that is out of range is not *live*, but its offsets are still
/// those of a valid one, so loads need no branch and can all be in flight at once. A *spare* one is computed like any
/// other, which takes no test, and is just not stored.
template <class S>
struct Place {
  TILEFOLD_INLINE bool has(int lane) const { return is_live && (!S::kIsRagged || lane < lanes); }
  TILEFOLD_INLINE bool stores(int lane) const { return has(lane) && !is_spare; }

  typename S::Offset offsets[S::kOperands];  ///< They wrap, and are read as signed.
  int lanes;
  bool is_live;
  bool is_spare = false;
  int step = 0;  ///< Which of its thread's vectors it is, where that matters.
  /// It lies this many elements past the offsets. Being a constant, that becomes part of each load's instruction.
  int skipped = 0;
};

TILEFOLD_INLINE int32_t as_signed(uint32_t offset) { return static_cast<int32_t>(offset); }
TILEFOLD_INLINE int64_t as_signed(uint64_t offset) { return static_cast<int64_t>(offset); }

enum class Kind : uint8_t { Kept, Reduced, Tiles, Slots };

/// The share of a stage that some blocks run together: all of it, or one tile.
template <class S>
struct Part {
  using Index = typename S::Index;
  using Offset = typename S::Offset;

  TILEFOLD_INLINE Place<S> at_kept(Index point, bool is_live = true) const {
    return moved<Kind::Kept>(origin, arguments.kept, point, is_live && point < kept_points());
  }
  /// `is_whole` promises that the vector has all its lanes.
  TILEFOLD_INLINE Place<S> at_reduced(const Place<S>& row, Index point, bool is_live, bool is_whole = false) const {
    return moved<Kind::Reduced>(row, arguments.reduced, point, is_live, is_whole);
  }
  TILEFOLD_INLINE Index kept_points() const { return static_cast<Index>(arguments.kept.points); }
  TILEFOLD_INLINE Index reduced_points() const { return static_cast<Index>(arguments.reduced.points); }

  template <Kind kKind, int kRank>
  TILEFOLD_INLINE Place<S> moved(Place<S> place, const Axes<kRank, S::kOperands>& along, Index point, bool is_live,
                                 bool is_whole = false) const {
    constexpr bool kHasVectors = kKind == (S::kRunsAlongRows ? Kind::Reduced : Kind::Kept);
    place.is_live = place.is_live && is_live;
    Index vector = 0;
    Index rest = is_live ? point : 0;
#pragma unroll
    for (int i = kRank - 1; i >= 0; --i) {
      const Axis<S::kOperands>& axis = along.axes[i];
      const Index outer = i == 0 ? 0 : axis.steps.quotient(rest);
      Index step = rest - outer * static_cast<Index>(axis.steps.value);
      rest = outer;
      if (kKind == Kind::Kept && i == S::kCutAxis && step >= cut_steps) {
        place.is_live = false;
        step = 0;
      }
      if (kHasVectors && i == kRank - 1) {
        vector = step;
        continue;
      }
#pragma unroll
      for (int operand = 0; operand < S::kOperands; ++operand)
        place.offsets[operand] += step * static_cast<Offset>(axis.stride_bytes[operand]);
    }
    return kHasVectors ? at_vector(place, vector, is_whole) : place;
  }

  /// A row that does not start on a vector is *peeled*: its first vector is cut short, so that the rest are aligned.
  /// The operand S::kPhase counts the elements before the row.
  TILEFOLD_INLINE Place<S> at_vector(Place<S> place, Index vector, bool is_whole) const {
    Index first = vector * S::kLanes;
    Index end = first + S::kLanes;
    if constexpr (S::kPhase >= 0) {
      const auto shift = static_cast<Index>(place.offsets[S::kPhase] % S::kLanes);
      first = !is_whole && vector == 0 ? 0 : first - shift;
      end -= shift;
    }
    if (S::kIsRagged && !is_whole) {
      const bool exists = S::kPhase < 0 || first < vector_elements;
      place.is_live = place.is_live && exists;
      place.lanes = exists ? static_cast<int>(op::Min(end, vector_elements) - first) : 0;
      first = exists ? first : 0;
    }
#pragma unroll
    for (int operand = 0; operand < S::kOperands; ++operand) place.offsets[operand] += first * lane_stride(operand);
    return place;
  }

  /// The usual strides are constants, which become parts of the loads' instructions.
  TILEFOLD_INLINE Offset lane_stride(int operand) const {
    return static_cast<Offset>(S::lane_stride(operand, arguments.lane_stride_bytes[operand]));
  }

  const Arguments<S>& arguments;
  Place<S> origin;
  Index vector_elements;
  Index cut_steps;
  Index block;
  Index blocks;
  char* local;  ///< The tile's memory.
  typename S::Registers* registers = nullptr;
};

template <class S>
TILEFOLD_INLINE Part<S> part_of(const Arguments<S>& arguments, const Limits& limits, uint32_t block, uint32_t blocks,
                                char* local) {
  using Index = typename S::Index;
  return {arguments,
          {{}, S::kLanes, true},
          static_cast<Index>(limits.vector_elements),
          static_cast<Index>(limits.cut_steps),
          block,
          blocks,
          local};
}

/// The whole stage, shared by all the blocks of the grid.
template <class S>
TILEFOLD_INLINE Part<S> whole(const Arguments<S>& arguments) {
  return part_of(arguments, arguments.limits, blockIdx.x, gridDim.x, nullptr);
}

/// One tile of the stage, which this block runs alone.
template <class S>
TILEFOLD_INLINE Part<S> tile_of(const TiledArguments<S>& arguments, typename S::Index tile, char* local) {
  using Index = typename S::Index;
  const Divisor& chunks = arguments.tiles.axes[S::kTileRank - 1].steps;
  const bool is_last = chunks.quotient(static_cast<Index>(tile + 1)) != chunks.quotient(tile);
  const Limits limits = {is_last ? arguments.last_limits.vector_elements : arguments.stage.limits.vector_elements,
                         is_last ? arguments.last_limits.cut_steps : arguments.stage.limits.cut_steps};
  Part<S> part = part_of(arguments.stage, limits, 0, 1, local);
  part.origin = part.template moved<Kind::Tiles>(part.origin, arguments.tiles, tile, true);
  return part;
}

}  // namespace tilefold::gpu
