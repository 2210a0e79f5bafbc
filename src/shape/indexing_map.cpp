#include "shape/indexing_map.h"

#include <algorithm>
#include <cstdlib>

#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {

IndexingMap IndexingMap::arranging(const Dims& dimensions, const Extents& shape) {
  IndexingMap map{{}, Extents::zeros(shape.size())};
  map.walks.reserve(dimensions.size());
  for (const int64_t dimension : dimensions) {
    map.walks.push_back(dimension == kNone || shape[dimension] == 1 ? Walk() : Walk{dimension, 1});
  }
  return map;
}

IndexingMap IndexingMap::trailing(const Extents& shape, int64_t rank) {
  Dims dimensions;
  for (int64_t dimension = shape.size() - rank; dimension < shape.size(); ++dimension) {
    dimensions.push_back(std::max(dimension, kNone));
  }
  return arranging(dimensions, shape);
}

IndexingMap IndexingMap::then(const IndexingMap& next) const {
  IndexingMap map{walks, next.origin};
  for (Walk& walk : map.walks) {
    if (walk.dimension != kNone)
      walk = {next.walks[walk.dimension].dimension, walk.step * next.walks[walk.dimension].step};
  }
  for (int64_t i = 0; i < origin.size(); ++i) {
    if (next.walks[i].dimension != kNone) map.origin[next.walks[i].dimension] += origin[i] * next.walks[i].step;
  }
  return map;
}

IndexingMap IndexingMap::advanced(int64_t axis, int64_t steps) const {
  IndexingMap map = *this;
  if (walks[axis].dimension != kNone) map.origin[walks[axis].dimension] += walks[axis].step * steps;
  return map;
}

std::optional<IndexingMap> IndexingMap::reshaped(const Extents& space, const Extents& from, const Extents& to) const {
  IndexingMap map{std::vector<Walk>(walks.size()), Extents::zeros(to.size())};
  if (space.product() == 0) return map;
  const Extents old_strides = dense_strides(from);
  const Extents new_strides = dense_strides(to);
  const Extent first = offset_in(old_strides);
  for (int64_t i = 0; i < to.size(); ++i) map.origin[i] = first / new_strides[i] % to[i];

  Extents lowest = map.origin;
  Extents highest = map.origin;
  const Extents flat_steps = strides_in(old_strides);
  for (int64_t axis = 0; axis < space.size(); ++axis) {
    const Extent& flat_step = flat_steps[axis];
    if (flat_step == 0) continue;
    int64_t i = 0;
    while (new_strides[i].hint() > std::abs(flat_step.hint())) ++i;
    if (flat_step % new_strides[i] != 0) return std::nullopt;
    map.walks[axis] = {i, flat_step / new_strides[i]};
    (flat_step.hint() < 0 ? lowest : highest)[i] += map.walks[axis].step * (space[axis] - 1);
  }
  // An index that left its dimension would carry into the next one.
  for (int64_t i = 0; i < to.size(); ++i) {
    if (!lowest[i].is_never_negative() || !(to[i] - 1 - highest[i]).is_never_negative()) return std::nullopt;
  }
  return map;
}

std::optional<IndexingMap> IndexingMap::inverse(const Extents& space, const Extents& shape) const {
  IndexingMap map{std::vector<Walk>(shape.size()), Extents::zeros(space.size())};
  for (int64_t axis = 0; axis < space.size(); ++axis) {
    if (space[axis] == 1) continue;
    if (walks[axis].step != 1 || shape[walks[axis].dimension] != space[axis]) return std::nullopt;
    map.walks[walks[axis].dimension] = {axis, 1};
  }
  for (int64_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1 && map.walks[i].dimension == kNone) return std::nullopt;
  }
  return map;
}

Extent IndexingMap::offset_in(const Extents& strides) const {
  Extent offset = 0;
  for (int64_t i = 0; i < strides.size(); ++i) offset += origin[i] * strides[i];
  return offset;
}

Extents IndexingMap::strides_in(const Extents& strides) const {
  Extents result;
  for (const Walk& walk : walks) result.push_back(walk.dimension == kNone ? 0 : walk.step * strides[walk.dimension]);
  return result;
}

bool broadcasts_to(const Dims& shape, const Dims& target) {
  return shape.size() <= target.size() &&
         std::equal(shape.begin(), shape.end(), target.end() - shape.size(),
                    [](int64_t extent, int64_t wanted) { return extent == wanted || extent == 1; });
}

Dims broadcast_shapes(const Dims& a, const Dims& b) {
  const Dims& shorter = a.size() < b.size() ? a : b;
  Dims target = a.size() < b.size() ? b : a;
  for (int64_t i = 0, at = target.size() - shorter.size(); i < shorter.size(); ++i, ++at) {
    if (target[at] == 1) target[at] = shorter[i];
  }
  if (!broadcasts_to(shorter, target))
    fail<ValueError>("the shapes {} and {} do not broadcast together", tuple_text(a), tuple_text(b));
  return target;
}

Dims row_major_strides(const Dims& shape) {
  Dims strides = shape;
  int64_t stride = 1;
  for (int64_t i = shape.size(); i-- > 0;) {
    strides[i] = stride;
    stride = checked_mul(stride, std::max<int64_t>(shape[i], 1));
  }
  return strides;
}

}  // namespace tilefold
