#include "layout/indexing_map.h"

#include <algorithm>

#include "support/text.h"

namespace tilefold {

IndexingMap IndexingMap::trailing(int64_t operand_rank, int64_t rank) {
  IndexingMap map;
  for (int64_t axis = rank - operand_rank; axis < rank; ++axis) map.axes.push_back(axis);
  return map;
}

IndexingMap IndexingMap::without(AxisSet dropped, int64_t rank) {
  IndexingMap map;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (!dropped[axis]) map.axes.push_back(axis);
  }
  return map;
}

Dims IndexingMap::shape_in(const Dims& space) const {
  Dims shape;
  for (const int64_t axis : axes) shape.push_back(space[axis]);
  return shape;
}

Dims IndexingMap::strides_in(const Spec& operand, int64_t rank) const {
  Dims strides;
  for (int64_t axis = 0; axis < rank; ++axis) strides.push_back(0);
  for (int64_t dimension = 0; dimension < axes.size(); ++dimension) {
    if (operand.shape[dimension] != 1) strides[axes[dimension]] = operand.stride_bytes[dimension];
  }
  return strides;
}

std::string IndexingMap::to_string() const {
  return fmt::format("[{}]", comma_separated(axes, [](int64_t axis) { return fmt::format("i{}", axis); }));
}

bool broadcasts_to(const Dims& shape, const Dims& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.size(),
                    [](int64_t extent, int64_t wanted) { return extent == wanted || extent == 1; });
}

}  // namespace tilefold
