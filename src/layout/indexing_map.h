#pragma once

#include <cstdint>
#include <string>

#include "layout/axes.h"
#include "tilefold/view.h"

namespace tilefold {

/// Says which axis of an iteration space indexes each dimension of an operand.
struct IndexingMap {
  /// NumPy's broadcasting: the operand's dimensions are the last ones of the space.
  static IndexingMap trailing(int64_t operand_rank, int64_t rank);
  /// Every axis but these, in order.
  static IndexingMap without(AxisSet dropped, int64_t rank);

  /// The operand's shape in a space of this shape.
  Dims shape_in(const Dims& space) const;
  /// The operand's stride along every axis of the space: 0 where it is absent, or has one element.
  Dims strides_in(const Spec& operand, int64_t rank) const;
  std::string to_string() const;

  Dims axes;
};

/// Whether an array of `shape` can be broadcast to `target` without changing it.
bool broadcasts_to(const Dims& shape, const Dims& target);

}  // namespace tilefold
