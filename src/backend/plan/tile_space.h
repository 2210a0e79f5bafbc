// Tiles of the canonical axes, as the solver's variables and as TilingData. Freestanding, like the solver.
//
// For the pattern ARA with extents (10, 500, 8), a tile of (2, 100, 8) cuts A axis 0 into chunks of 2 and R axis 1 into
// chunks of 100. The inner A axis lies whole in the tile, and there are 5 A chunks of 5 R chunks each.

#pragma once

#include "solver/solver.h"

namespace tilefold {

/// The numbers that a stage's loops run on. One A axis and one R axis are cut into chunks; axes of the same kind
/// further in lie whole in a tile, and those further out are looped over. `explain` prints them under Ascend's names.
struct TilingData {
  int64_t a_total = 0;  ///< The product of the A extents.
  int64_t a_split_axis = 0;
  int64_t a_chunk_length = 0;
  int64_t a_inner_size = 0;  ///< The product of the A extents inside the split axis, with any padding.
  int64_t a_chunks_per_axis = 0;
  int64_t a_chunk_count = 0;  ///< Over the split axis and all A axes outside it.
  int64_t r_split_axis = 0;
  int64_t r_chunk_length = 0;
  int64_t r_padded_chunk_length = 0;
  int64_t r_inner_size = 0;
  int64_t r_chunk_count = 0;
  int64_t used_cores = 0;
  int64_t big_cores = 0;  ///< How many cores take one A chunk more than the rest.
  int64_t big_core_chunks = 0;
  int64_t small_core_chunks = 0;
  int64_t element_buffer_bytes = 0;
  int64_t output_buffer_bytes = 0;
  int64_t tree_buffer_bytes = 0;  ///< For partial results that wait for their sibling in the reduction tree.
  int64_t r_group_count = 0;      ///< If positive, the reduction is split into this many parts, which cores share.
  int64_t row_pitch = 0;          ///< On Ascend: a tile's last axis, with its padding.
  int64_t buffer_count = 0;       ///< On Ascend: 2 if what is copied is double-buffered.
  // On a CPU, each part of a split reduction must be a subtree of the fixed order: one chunk of this R axis, with
  // all the axes further in.
  int64_t r_group_axis = 0;
  int64_t r_group_length = 0;
};

/// Deals the A chunks to cores, each in `parts` pieces: the first few, the big cores, get one more than the rest.
constexpr void deal_to_cores(TilingData& data, int64_t cores, int64_t parts = 1) {
  const int64_t pieces = data.a_chunk_count * parts;
  data.small_core_chunks = pieces / cores;
  data.big_cores = pieces % cores;
  data.big_core_chunks = solver::chunks_in(pieces, cores);
  data.used_cores = solver::smaller(pieces, cores);
}

constexpr int kKept = 0;
constexpr int kReduced = 1;

/// An axis cut into chunks. Later axes of its kind, every second one, are taken whole.
struct Cut {
  int64_t axis = 0;
  int64_t factor = 1;
};

/// The alternating axes A R A R ..., with extents in whatever unit the planner uses. Each of the innermost kMaxAxes has
/// a solver variable, in the same order. A tile takes one element of any axis further out.
class TileSpace {
 public:
  /// Leaves room for two variables of a template's own.
  static constexpr int kMaxAxes = solver::kMaxVariables - 2;

  /// It refers to `extents`.
  constexpr TileSpace(const int64_t* extents, int rank)
      : extents_(extents), rank_(rank), first_(rank > kMaxAxes ? (rank - kMaxAxes + 1) / 2 * 2 : 0) {}

  constexpr int rank() const { return rank_; }
  constexpr int64_t extent(int64_t axis) const { return extents_[axis]; }
  constexpr int slot_of(int64_t axis) const { return axis < first_ ? solver::kNone : static_cast<int>(axis) - first_; }
  constexpr int innermost(int kind) const { return rank_ - 1 - (rank_ - 1 + kind) % 2; }
  constexpr int64_t in_tile(const solver::Point& tile, int64_t axis) const {
    return axis < first_ ? 1 : tile[slot_of(axis)];
  }

  /// The canonical order of solving is the R axes and then the A axes, each from the innermost out.
  constexpr solver::Variables variables(int64_t cores) const {
    solver::Variables all;
    all.count = rank_ - first_;
    all.cores = cores;
    for (int slot = 0; slot < all.count; ++slot) {
      solver::Variable& variable = all.slots[slot];
      variable.extent = variable.max = extents_[first_ + slot];
      variable.order = (slot % 2 == kReduced ? 1 : 2) * all.count - slot;
      variable.inner = slot + 2 < all.count ? slot + 2 : solver::kNone;
    }
    return all;
  }

  /// The number of points along the kept or the reduced axes of a tile.
  constexpr int64_t size(const solver::Point& tile, int kind) const {
    int64_t points = 1;
    for (int slot = kind; slot < rank_ - first_; slot += 2) points *= tile[slot];
    return points;
  }
  /// The number of tiles that cover the kept or the reduced axes.
  constexpr int64_t loop_count(const solver::Point& tile, int kind) const {
    int64_t count = 1;
    for (int axis = kind; axis < rank_; axis += 2) count *= solver::chunks_in(extents_[axis], in_tile(tile, axis));
    return count;
  }
  constexpr int64_t loop_count(Cut cut) const {
    int64_t count = solver::chunks_in(extents_[cut.axis], cut.factor);
    for (int64_t outer = cut.axis - 2; outer >= 0; outer -= 2) count *= extents_[outer];
    return count;
  }
  /// The points in one step along an axis.
  constexpr int64_t inner_size(int64_t axis) const {
    int64_t points = 1;
    for (int64_t inner = axis + 2; inner < rank_; inner += 2) points *= extents_[inner];
    return points;
  }

  constexpr Cut cut_of(const solver::Point& tile, int kind) const {
    int axis = innermost(kind);
    while (axis >= first_ + 2 && in_tile(tile, axis) == extents_[axis]) axis -= 2;
    return {axis, in_tile(tile, axis)};
  }

  /// Fills in where the tile cuts the axes, and how many chunks that makes.
  constexpr TilingData describe(const solver::Point& tile) const {
    return describe(cut_of(tile, kKept), cut_of(tile, kReduced));
  }
  constexpr TilingData describe(Cut a, Cut r) const {
    TilingData data;
    data.a_total = extents_[0] * inner_size(0);
    data.a_split_axis = a.axis;
    data.a_chunk_length = a.factor;
    data.a_inner_size = inner_size(a.axis);
    data.a_chunks_per_axis = solver::chunks_in(extents_[a.axis], a.factor);
    data.a_chunk_count = loop_count(a);
    data.r_split_axis = r.axis;
    data.r_chunk_length = data.r_padded_chunk_length = r.factor;
    data.r_inner_size = inner_size(r.axis);
    data.r_chunk_count = loop_count(r);
    return data;
  }

 private:
  const int64_t* extents_;
  int rank_;
  int first_;
};

/// The Empty template, in which the last A axis is cut so that `buffers` of it fit.
constexpr TilingData tile_outputs(const TileSpace& space, int64_t buffers, int64_t width_bytes, int64_t cores,
                                  int64_t local_bytes, int64_t block_bytes) {
  // The template's own limits on what one core writes at a time.
  constexpr int64_t kMinBurstBytes = 4 << 10;
  constexpr int64_t kMaxBurstBytes = 64 << 10;

  const int axis = space.innermost(kKept);
  const int64_t buffer_bytes = solver::smaller(kMaxBurstBytes, local_bytes / buffers) / block_bytes * block_bytes;
  const int64_t wanted = solver::larger(kMinBurstBytes / width_bytes, solver::chunks_in(space.extent(axis), cores));
  const int64_t factor = solver::larger(solver::smaller(wanted, buffer_bytes / width_bytes), 1);
  TilingData data = space.describe({axis, solver::smaller(factor, space.extent(axis))}, {space.innermost(kReduced), 1});
  data.output_buffer_bytes = solver::rounded_up(data.a_chunk_length * width_bytes, block_bytes);
  deal_to_cores(data, cores);
  return data;
}

/// Makes the variable a multiple of `step`, or its whole extent.
constexpr void align(solver::Variable& variable, int64_t step) {
  variable.step = step;
  variable.min = solver::smaller(step, variable.max);
}

}  // namespace tilefold
