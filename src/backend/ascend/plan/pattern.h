// A stage's axes in the form that the templates take: A R A R ... Freestanding, like the solver.

#pragma once

#include "solver/solver.h"

// NOLINTBEGIN(modernize-avoid-c-arrays): the freestanding library has no more.
namespace tilefold {

constexpr int kMaxSpaceAxes = 32;

/// An iteration space, outermost axis first. It does not own its arrays.
struct StridedSpace {
  constexpr bool is_reduced(int axis) const { return (reduced >> axis & 1U) != 0; }

  int rank = 0;
  const int64_t* extents = nullptr;
  uint32_t reduced = 0;
  int operand_count = 0;
  const int64_t (*strides)[kMaxSpaceAxes] = nullptr;  ///< In elements, by operand and then by axis.
};

struct PatternAxis {
  int64_t extent = 1;
  bool is_reduced = false;
  int source = solver::kNone;  ///< The innermost of the space's axes that it is made of, unless it is padding.
};

struct Pattern {
  constexpr void insert(int place, PatternAxis axis) {
    for (int i = rank++; i > place; --i) axes[i] = axes[i - 1];
    axes[place] = axis;
  }
  constexpr void erase(int place) {
    for (--rank; place < rank; ++place) axes[place] = axes[place + 1];
  }

  /// Padding has the stride that it would have in a dense array.
  constexpr int64_t stride(int operand, int axis) const {
    if (axes[axis].source != solver::kNone) return space.strides[operand][axes[axis].source];
    return axis + 1 < rank ? stride(operand, axis + 1) * axes[axis + 1].extent : 0;
  }

  StridedSpace space;
  bool has_no_outputs = false;   ///< EMPTY_A.
  bool has_no_elements = false;  ///< EMPTY_A or EMPTY_R. The axes are then those of the outputs alone.
  int rank = 0;
  PatternAxis axes[2 * kMaxSpaceAxes + 1];
};

constexpr void handle_empty_tensor(Pattern& pattern) {
  for (int axis = 0; axis < pattern.rank; ++axis) {
    if (pattern.axes[axis].extent != 0) continue;
    pattern.has_no_elements = true;
    pattern.has_no_outputs = pattern.has_no_outputs || !pattern.axes[axis].is_reduced;
  }
  for (int axis = pattern.rank; pattern.has_no_elements && axis-- > 0;) {
    if (pattern.has_no_outputs || pattern.axes[axis].is_reduced) pattern.erase(axis);
  }
}

constexpr void drop_size_one_axes(Pattern& pattern) {
  for (int axis = pattern.rank; axis-- > 0;) {
    if (pattern.axes[axis].extent == 1) pattern.erase(axis);
  }
}

/// Whether the operand steps through the two axes as through one.
constexpr bool continues(const Pattern& pattern, int operand, int outer, int inner) {
  return pattern.stride(operand, outer) == pattern.stride(operand, inner) * pattern.axes[inner].extent;
}

/// Merges neighbouring axes of one kind that the operands from `first` on all step through evenly.
constexpr void fuse_axes(Pattern& pattern, int first) {
  for (int inner = pattern.rank - 1; inner > 0; --inner) {
    bool fuses = pattern.axes[inner - 1].is_reduced == pattern.axes[inner].is_reduced;
    for (int operand = first; operand < pattern.space.operand_count; ++operand)
      fuses = fuses && continues(pattern, operand, inner - 1, inner);
    if (!fuses) continue;
    pattern.axes[inner].extent *= pattern.axes[inner - 1].extent;
    pattern.erase(inner - 1);
  }
}

/// For work that takes one step along R at a time, so that only an A axis can fill the lanes.
constexpr void move_an_a_axis_last(Pattern& pattern) {
  int axis = pattern.rank - 1;
  while (axis >= 0 && pattern.axes[axis].is_reduced) --axis;
  pattern.insert(pattern.rank, axis < 0 ? PatternAxis() : pattern.axes[axis]);
  if (axis >= 0) pattern.erase(axis);
}

/// Adds a leading A, and an axis between any two neighbours of one kind that could not be fused.
constexpr void pad_to_alternate(Pattern& pattern) {
  for (int axis = 0; axis < pattern.rank; ++axis) {
    if (pattern.axes[axis].is_reduced != (axis % 2 == 1)) pattern.insert(axis, {1, axis % 2 == 1});
  }
}

/// A lone A axis stays last, since an R of one element after it would make every burst that short.
constexpr void pad_r_if_pure_a(Pattern& pattern) {
  if (pattern.rank > 1) return;
  pattern.insert(0, {1, true});
  pattern.insert(0, {1, false});
}

constexpr Pattern without_padding(Pattern pattern) {
  drop_size_one_axes(pattern);
  return pattern;
}

/// A short last axis leaves most lanes idle. This puts a long axis in its place, if that takes no more axes than the
/// kernel has room for. The arrays then lie across the tile, which transposes them. In a map any axis will do;
/// otherwise the order within the A axes and within the R axes must stay.
constexpr void fill_the_lanes(Pattern& pattern, int64_t lanes, bool is_map) {
  Pattern turned = without_padding(pattern);
  if (turned.rank < 2) return;
  const PatternAxis last = turned.axes[turned.rank - 1];
  int other = turned.rank - 2;
  while (!is_map && other >= 0 && turned.axes[other].is_reduced == last.is_reduced) --other;
  // A row also pays for merging its lanes.
  const int64_t longest = last.is_reduced ? lanes : lanes / 4;
  if (other < 0 || last.extent > longest) return;
  // The cores share the long axis, so the longer the rows, the more of them it takes to gain.
  if (turned.axes[other].extent < solver::larger(lanes, last.extent * last.extent)) return;
  turned.insert(turned.rank, turned.axes[other]);
  turned.erase(other);
  pad_to_alternate(turned);
  if (turned.rank <= solver::larger(pattern.rank, 4)) pattern = turned;
}

/// An axis along which one of the first `operands` is contiguous, although it takes long steps along the last.
constexpr int crosswise_axis(const Pattern& pattern, int operands) {
  for (int axis = pattern.rank - 2; axis >= 0; --axis) {
    for (int operand = 0; operand < operands && pattern.axes[axis].extent > 1; ++operand) {
      if (pattern.stride(operand, axis) == 1 && pattern.stride(operand, pattern.rank - 1) > 1) return axis;
    }
  }
  return solver::kNone;
}

/// A tile holds part of only one A axis and one R axis. So a map takes its crosswise axis for an R axis.
constexpr void cut_both_ways(Pattern& map) {
  Pattern bare = without_padding(map);
  const int axis = crosswise_axis(bare, bare.space.operand_count);
  if (axis == solver::kNone) return;
  bare.insert(bare.rank - 1, {bare.axes[axis].extent, true, bare.axes[axis].source});
  bare.erase(axis);
  pad_to_alternate(bare);
  map = bare;
}

/// For example, a dense (8, 16, 7, 7) that is reduced over (0, 2, 3) becomes ARAR (1, 8, 16, 49). The first
/// `element_operands` operands have an element at every point, so their strides do not matter in an empty space.
constexpr Pattern pattern_of(const StridedSpace& space, int element_operands, bool must_end_in_a) {
  Pattern pattern{};
  pattern.space = space;
  for (int axis = 0; axis < space.rank; ++axis)
    pattern.insert(axis, {space.extents[axis], space.is_reduced(axis), axis});
  handle_empty_tensor(pattern);
  drop_size_one_axes(pattern);
  fuse_axes(pattern, pattern.has_no_elements ? element_operands : 0);
  if (must_end_in_a) move_an_a_axis_last(pattern);
  pad_to_alternate(pattern);
  pad_r_if_pure_a(pattern);
  return pattern;
}

}  // namespace tilefold
// NOLINTEND(modernize-avoid-c-arrays)
