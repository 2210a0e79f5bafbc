#include "graph/shape_rules.h"

#include <algorithm>
#include <utility>

#include "shape/indexing_map.h"
#include "support/arithmetic.h"
#include "support/fail.h"
#include "support/text.h"

namespace tilefold {
namespace {

bool has_negative_extent(const Dims& shape) {
  return std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; });
}

}  // namespace

Dims reduced_shape(const Dims& shape, AxisSet axes, const std::optional<std::string>& if_empty) {
  Dims result = shape;
  for (const int64_t axis : list_of(axes)) {
    result[axis] = 1;
    if (shape[axis] > 0 || !if_empty) continue;
    fail<ValueError>("the axes {} of shape {} have no elements, and there is no identity{}", tuple_text(list_of(axes)),
                     tuple_text(shape), *if_empty);
  }
  return result;
}

Dims grouped_shape(const Dims& shape, const Dims& labels, AxisSet axes, int64_t groups) {
  Dims result = shape;
  for (const int64_t axis : list_of(axes)) {
    result[axis] = std::exchange(groups, 1);
    if (labels[axis] == shape[axis]) continue;
    fail<ValueError>("there {} {} for axis {} of shape {}; expected {}", labels[axis] == 1 ? "is" : "are",
                     counted(labels[axis], "label"), axis, tuple_text(shape), shape[axis]);
  }
  return result;
}

Dims sorted_shape(const Dims& shape, AxisSet axes, const SortQuery& query) {
  Dims result = reduced_shape(shape, axes, {});
  if (axes.none()) return result;
  const int64_t axis = list_of(axes)[0];
  result[axis] = slot_count_of(query, shape[axis]);
  if (std::holds_alternative<Sorting>(query) && (result[axis] < 0 || result[axis] > shape[axis]))
    fail<ValueError>("k is {}; expected 0 to {}, the length of the axis", result[axis], shape[axis]);
  return result;
}

Dims arranged_shape(const Dims& shape, const Dims& dimensions) {
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1 || std::ranges::count(dimensions, axis) > 0) continue;
    fail<ValueError>("axis {} of shape {} cannot be squeezed out; expected one element", axis, tuple_text(shape));
  }
  Dims result;
  for (const int64_t dimension : dimensions) result.push_back(dimension == IndexingMap::kNone ? 1 : shape[dimension]);
  return result;
}

Dims without_axes(const Dims& shape, AxisSet axes) {
  return arranged_shape(shape, list_of(normalize_axes({}, shape.size()) & ~axes));
}

Dims reshaped_shape(const Dims& shape, const Dims& wanted) {
  Dims result = wanted;
  const int64_t size = checked_product(shape);
  if (const int64_t open = std::ranges::find(wanted, -1) - wanted.begin(); open < wanted.size()) {
    const int64_t others = -checked_product(wanted);
    if (others > 0) result[open] = size / others;
  }
  if (checked_product(result) != size || has_negative_extent(result))
    fail<ValueError>("an array of shape {} cannot be reshaped to {}", tuple_text(shape), tuple_text(wanted));
  return result;
}

Dims slid_shape(const Dims& shape, int64_t axis, int64_t length) {
  if (length < 0 || length > shape[axis])
    fail<ValueError>("the window is {}; expected 0 to {}, the length of axis {}", length, shape[axis], axis);
  Dims result = shape;
  result[axis] -= length - 1;
  result.push_back(length);
  return result;
}

Dims concatenated_shape(const std::vector<Dims>& parts, int64_t axis) {
  Dims result = parts[0];
  int64_t length = 0;
  for (const Dims& part : parts) {
    length += result[axis] = part[axis];
    if (part == result) continue;
    fail<ValueError>("the shapes {} and {} cannot be joined along axis {}", tuple_text(parts[0]), tuple_text(part),
                     axis);
  }
  result[axis] = length;
  return result;
}

Dims gathered_shape(const Dims& table, const Dims& axes, const std::vector<Dims>& indices) {
  Dims result = table;
  for (const int64_t axis : axes) result[axis] = 1;
  for (const Dims& shape : indices) result = broadcast_shapes(result, shape);
  for (const int64_t axis : axes) {
    if (table[axis] == 0 && checked_product(result) > 0)
      throw ValueError("an index is given for an axis of no elements");
  }
  return result;
}

SliceRange slice_range(int64_t length, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step) {
  if (step == 0) throw ValueError("the step of a slice is 0");
  step = std::clamp(step, -length - 1, length + 1);
  const int64_t lowest = step < 0 ? -1 : 0;
  const int64_t highest = lowest + length;
  const auto place = [&](std::optional<int64_t> bound, int64_t otherwise) {
    return bound ? std::clamp(*bound + (*bound < 0 ? length : 0), lowest, highest) : otherwise;
  };
  const int64_t first = place(start, step < 0 ? highest : lowest);
  const int64_t end = place(stop, step < 0 ? lowest : highest);
  const int64_t count = ceil_div(std::max<int64_t>(step < 0 ? first - end : end - first, 0), std::abs(step));
  return {count == 0 ? 0 : first, step, count};
}

void check_window(const Dims& shape, int64_t axis, int64_t length) {
  if (length < 1 || length > shape[axis])
    fail<ValueError>("window is {}; expected 1 to {}, the length of axis {}", length, shape[axis], axis);
}

void check_index(const Dims& shape, int64_t axis, int64_t index) {
  if (index < -shape[axis] || index >= shape[axis])
    fail<ValueError>("index {} is out of bounds for axis {} of shape {}", index, axis, tuple_text(shape));
}

void check_broadcast(const Dims& shape, const Dims& target, std::string_view name) {
  if (!broadcasts_to(shape, target) || has_negative_extent(target))
    fail<ValueError>("{} has shape {}, which does not broadcast to {}", name, tuple_text(shape), tuple_text(target));
}

void check_size(const Dims& shape, DType dtype) {
  // Even an array without elements has strides.
  if (!shape.empty()) checked_mul(checked_mul(row_major_strides(shape)[0], shape[0]), bytes_of(dtype));
}

}  // namespace tilefold
