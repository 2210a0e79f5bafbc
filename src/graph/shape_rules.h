#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "algebra/sort_query.h"
#include "shape/axes.h"
#include "tilefold/dtype.h"

// The shapes that operations give, with NumPy's errors. An operation applies them when it is recorded, and a binding
// applies them again for each later call.

namespace tilefold {

/// Keeps the axes, with one element. If `if_empty` is set, an axis without elements is an error, with that advice.
Dims reduced_shape(const Dims& shape, AxisSet axes, const std::optional<std::string>& if_empty);

/// As `reduced_shape`, with the groups along the first of the axes. `labels` has the array's rank.
Dims grouped_shape(const Dims& shape, const Dims& labels, AxisSet axes, int64_t groups);

/// As `reduced_shape`, with the query's slots along the first of the axes.
Dims sorted_shape(const Dims& shape, AxisSet axes, const SortQuery& query);

/// Each dimension is one of the array's, or new. Those that are left out must have one element.
Dims arranged_shape(const Dims& shape, const Dims& dimensions);

/// The axes must have one element.
Dims without_axes(const Dims& shape, AxisSet axes);

/// One extent may be -1.
Dims reshaped_shape(const Dims& shape, const Dims& wanted);

/// The shapes of the nodes of these names in graph.h.
Dims slid_shape(const Dims& shape, int64_t axis, int64_t length);
Dims concatenated_shape(const std::vector<Dims>& parts, int64_t axis);
Dims gathered_shape(const Dims& table, const Dims& axes, const std::vector<Dims>& indices);

/// The indices that Python's `start:stop:step` takes from an axis.
struct SliceRange {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};
SliceRange slice_range(int64_t length, std::optional<int64_t> start, std::optional<int64_t> stop, int64_t step);

void check_window(const Dims& shape, int64_t axis, int64_t length);
void check_index(const Dims& shape, int64_t axis, int64_t index);
/// An error calls the array by `name`.
void check_broadcast(const Dims& shape, const Dims& target, std::string_view name);
/// The array's strides and size in bytes must fit 64 bits.
void check_size(const Dims& shape, DType dtype);

}  // namespace tilefold
