#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "shape/extent.h"
#include "tilefold/dims.h"

namespace tilefold {

/// Maps each point of an iteration space to an element of an array. The space has *axes* and the array has
/// *dimensions*. Each axis walks along at most one dimension, which covers broadcasting, transposing, slicing, and
/// splitting a dimension into several axes.
///
/// For `x.T[:, 1::2]`, point (i, j) is `x[1 + 2 * j, i]`: the walks are {1, 1} and {0, 2}, and the origin is (1, 0).
struct IndexingMap {
  static constexpr int64_t kNone = -1;

  /// An axis of one element walks no dimension, so that two maps which pick the same elements compare equal.
  struct Walk {
    bool operator==(const Walk&) const = default;

    int64_t dimension = kNone;
    Extent step = 0;
  };

  /// Axis i walks dimension `dimensions[i]` of an array of this shape, from start to end.
  static IndexingMap arranging(const Dims& dimensions, const Extents& shape);
  /// NumPy's broadcasting: the array's dimensions are the last axes of a space of this rank.
  static IndexingMap trailing(const Extents& shape, int64_t rank);

  bool operator==(const IndexingMap&) const = default;

  /// Composition: applies this map, and then `next`, whose space is this map's array.
  IndexingMap then(const IndexingMap& next) const;
  /// The map from a space whose first point is `steps` further along an axis.
  IndexingMap advanced(int64_t axis, int64_t steps) const;
  /// The map to the same elements after the array is reshaped from `from` to `to`. Empty if an axis would have to walk
  /// several dimensions.
  std::optional<IndexingMap> reshaped(const Extents& space, const Extents& from, const Extents& to) const;
  /// The map from the array back to the space, if this one only reorders dimensions and adds or drops those of one
  /// element.
  std::optional<IndexingMap> inverse(const Extents& space, const Extents& shape) const;

  /// For an array with these strides: the offset of the space's first point, and the stride of each axis.
  Extent offset_in(const Extents& strides) const;
  Extents strides_in(const Extents& strides) const;

  std::vector<Walk> walks;  ///< One per axis.
  Extents origin;           ///< One index per dimension.
};

/// Whether an array of `shape` can be broadcast to `target` without changing `target`.
bool broadcasts_to(const Dims& shape, const Dims& target);

/// The shape that both broadcast to. Throws a ValueError if there is none.
Dims broadcast_shapes(const Dims& a, const Dims& b);

/// The strides, in elements, of a dense row-major array.
Dims row_major_strides(const Dims& shape);

}  // namespace tilefold
