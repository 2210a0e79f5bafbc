#include "shape/axes.h"

#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {

int64_t normalize_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) fail<AxisError>("axis {} is out of bounds for array of dimension {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

AxisSet normalize_axes(const Axes& axes, int64_t rank) {
  if (axes.all) return {(uint64_t{1} << rank) - 1};
  // NumPy lets an array without dimensions be reduced along its first or last axis.
  if (rank == 0 && (axes.list == Dims{0} || axes.list == Dims{-1})) return {};
  for (const int64_t axis : axes.list) normalize_axis(axis, rank);
  AxisSet set;
  for (const int64_t given : axes.list) {
    const int64_t axis = normalize_axis(given, rank);
    if (set[axis]) fail<ValueError>("axis {} is repeated in {}", axis, tuple_text(axes.list));
    set[axis] = true;
  }
  return set;
}

Dims list_of(AxisSet axes) {
  Dims list;
  for (int64_t axis = 0; axis < kMaxRank; ++axis) {
    if (axes[axis]) list.push_back(axis);
  }
  return list;
}

int64_t element_count(const Dims& shape, AxisSet axes) {
  Dims extents;
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    if (axes[axis]) extents.push_back(shape[axis]);
  }
  return checked_product(extents);
}

}  // namespace tilefold
