#include "shape/canonical.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "support/arithmetic.h"
#include "support/workspace.h"

namespace tilefold {
namespace {

struct MarkedAxis : Axis {
  bool reduced = false;
  bool tiled = false;
};
using MarkedAxes = std::vector<MarkedAxis>;

/// Whether axis `a` lies outside `b`, according to the first operand that moves along both.
std::optional<bool> lies_outside(int64_t a, int64_t b, const Dims& shape, std::span<const Dims> strides) {
  if (shape[a] == 1 || shape[b] == 1) return std::nullopt;
  for (const Dims& operand : strides) {
    if (operand[a] != 0 && operand[b] != 0) return std::abs(operand[a]) > std::abs(operand[b]);
  }
  return std::nullopt;
}

MarkedAxes ordered_axes(const Space& space, const Dims& order, std::span<const Dims> strides) {
  MarkedAxes axes;
  for (const int64_t index : order) {
    if (space.shape[index] == 1) continue;
    MarkedAxis& axis = axes.emplace_back();
    axis.extent = space.shape[index];
    axis.source = index;
    axis.reduced = space.reduced[index];
    axis.tiled = space.tiled[index];
    for (const Dims& operand : strides) axis.stride_bytes.push_back(operand[index]);
    if (!axis.reduced || !space.tracks_position) continue;
    axis.position_stride = 1;
    for (int64_t later = index + 1; later < space.shape.size(); ++later) {
      if (space.reduced[later]) axis.position_stride *= space.shape[later];
    }
  }
  return axes;
}

bool continues(const MarkedAxis& outer, const MarkedAxis& inner) {
  const auto spans = [&](int64_t outer_stride, int64_t inner_stride) {
    return outer_stride == checked_mul(inner_stride, inner.extent);
  };
  return outer.reduced == inner.reduced && !inner.tiled && spans(outer.position_stride, inner.position_stride) &&
         std::ranges::equal(outer.stride_bytes, inner.stride_bytes, spans);
}

MarkedAxes merged(const MarkedAxes& axes) {
  MarkedAxes result;
  for (MarkedAxis axis : axes) {
    if (!result.empty() && continues(result.back(), axis)) {
      axis.extent *= result.back().extent;
      axis.source = result.back().source;
      result.pop_back();
    }
    result.push_back(axis);
  }
  return result;
}

Axis motionless(int64_t extent, size_t operands) { return {extent, std::vector<int64_t>(operands), 0}; }

/// An axis of one element, with the strides that it would have in a dense array.
Axis padding_before(const Axis& inner) {
  Axis padding{1, inner.stride_bytes, 0};
  for (int64_t& stride : padding.stride_bytes) stride = checked_mul(stride, inner.extent);
  return padding;
}

std::vector<Axis> alternating(const MarkedAxes& axes, size_t operands) {
  if (axes.empty()) return {motionless(1, operands), motionless(1, operands)};
  if (axes.size() == 1 && !axes[0].reduced) return {padding_before(axes[0]), padding_before(axes[0]), axes[0]};
  std::vector<Axis> result;
  for (const MarkedAxis& axis : axes) {
    if (axis.reduced != Layout::is_reduced(std::ssize(result))) result.push_back(padding_before(axis));
    result.push_back(axis);
  }
  return result;
}

}  // namespace

std::string Layout::pattern() const {
  std::string letters;
  for (int64_t axis = 0; axis < rank(); ++axis) letters += is_reduced(axis) ? 'R' : 'A';
  return letters;
}

Dims order_of_axes(const Spec& array) {
  Dims order;
  std::vector<int64_t> moving;
  for (int64_t axis = 0; axis < array.rank(); ++axis) {
    order.push_back(axis);
    if (array.shape[axis] > 1 && array.stride_bytes[axis] != 0) moving.push_back(axis);
  }
  std::vector<int64_t> sorted = moving;
  std::ranges::sort(sorted, {}, [&](int64_t axis) { return std::pair(-std::abs(array.stride_bytes[axis]), axis); });
  for (size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

Dims memory_order(const Dims& shape, std::span<const Dims> strides) {
  // An insertion sort, because some pairs of axes are incomparable, so std::sort would lack its strict weak order.
  WorkVector<int64_t> order;
  for (int64_t axis = 0; axis < shape.size(); ++axis) {
    int64_t place = axis;
    for (int64_t before = axis; before-- > 0;) {
      const std::optional<bool> outside = lies_outside(axis, order[before], shape, strides);
      if (outside == false) break;
      if (outside == true) place = before;
    }
    order.insert(order.begin() + place, axis);
  }
  return {order};
}

Dims sweep_order(const Dims& shape, std::span<const Dims> strides, AxisSet ordered) {
  Dims order = memory_order(shape, strides);
  const Dims in_order = list_of(ordered);
  for (int64_t place = 0, next = 0; place < order.size(); ++place) {
    if (ordered[order[place]]) order[place] = in_order[next++];
  }
  return order;
}

Layout canonicalize(const Space& space) {
  const size_t operands = space.element_strides.size();
  Layout layout;
  layout.output_count = element_count(space.shape, ~space.reduced);
  layout.reduced_count = element_count(space.shape, space.reduced);
  const bool is_empty = checked_mul(layout.output_count, layout.reduced_count) == 0;

  const Dims order =
      sweep_order(space.shape, space.element_strides, space.keeps_reduced_order ? space.reduced : AxisSet());
  MarkedAxes kept = ordered_axes(space, order, space.output_strides);
  std::erase_if(kept, [](const MarkedAxis& axis) { return axis.reduced; });
  for (const MarkedAxis& axis : merged(kept)) layout.output_axes.push_back(axis);
  if (layout.output_axes.empty()) layout.output_axes.push_back(motionless(1, operands));

  if (is_empty) {
    layout.emptiness = layout.output_count == 0 ? Emptiness::EmptyA : Emptiness::EmptyR;
    layout.axes = {motionless(1, operands), motionless(layout.reduced_count, operands),
                   motionless(layout.output_count, operands)};
  } else {
    layout.axes = alternating(merged(ordered_axes(space, order, space.element_strides)), operands);
  }
  return layout;
}

}  // namespace tilefold
