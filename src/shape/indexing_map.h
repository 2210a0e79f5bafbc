#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tilefold/dims.h"

namespace tilefold {

/// Takes each point of a space to an element of an array. Every axis of the space walks along one dimension of the
/// array or none, which covers broadcasting, transposing, slicing, and splitting a dimension into several axes.
struct IndexingMap {
  static constexpr int64_t kNone = -1;

  /// An axis of one element walks nothing, so that maps which pick the same elements are equal.
  struct Walk {
    bool operator==(const Walk&) const = default;

    int64_t dimension = kNone;
    int64_t step = 0;
  };

  /// Axis i walks dimension `dimensions[i]` of an array of this shape, from start to end.
  static IndexingMap arranging(const Dims& dimensions, const Dims& shape);
  /// NumPy's broadcasting: the array's dimensions are the last axes of the space.
  static IndexingMap trailing(const Dims& shape, int64_t rank);

  bool operator==(const IndexingMap&) const = default;

  /// This map, and then one whose space is this one's array.
  IndexingMap then(const IndexingMap& next) const;
  /// The same elements, once the array of shape `from` is given the shape `to`; nothing if an axis would have to
  /// walk several dimensions.
  std::optional<IndexingMap> reshaped(const Dims& space, const Dims& from, const Dims& to) const;
  /// From the array to the space, if the map only reorders dimensions and adds or drops those of one element.
  std::optional<IndexingMap> inverse(const Dims& space, const Dims& shape) const;

  /// For an array with these strides: the distance to the space's first point, and the stride of each axis.
  int64_t offset_in(const Dims& strides) const;
  Dims strides_in(const Dims& strides) const;

  std::vector<Walk> walks;      ///< One per axis.
  std::vector<int64_t> origin;  ///< One per dimension.
};

/// Whether an array of `shape` can be broadcast to `target` without changing it.
bool broadcasts_to(const Dims& shape, const Dims& target);

/// The shape that both broadcast to. Throws a ValueError if there is none.
Dims broadcast_shapes(const Dims& a, const Dims& b);

/// In elements.
Dims row_major_strides(const Dims& shape);

}  // namespace tilefold
