// Indexing by arrays, inside a fused function, on a CPU. A negative index counts from the end. One that is out of
// range makes the call fail with a ValueError, and is never an access.

#pragma once

#include <cstdint>
#include <optional>

#include "tilefold/tensor.h"

namespace tilefold {

/// Arrays of integers, which broadcast together, for some of an array's axes. `x[:, i, j]` has the axes {1, 2}.
struct Indices {
  Tensors arrays;
  Dims axes;  ///< Ascending.
  /// The arrays' dimensions come first in the result, and not in the place of the first of `axes`.
  bool go_first = false;
};

TILEFOLD_API Tensor take(const Tensor& x, const Indices& indices);
inline Tensor take(const Tensor& x, const Tensor& indices, int64_t axis) { return take(x, {{indices}, {axis}}); }
TILEFOLD_API Tensor take_along_axis(const Tensor& x, const Tensor& indices, int64_t axis);

enum class Update : uint8_t { Replace, Add, Multiply, Min, Max };

/// `x` as it would be after `x[indices] = values`, or after NumPy's `add.at` and its kin. Of several replacements for
/// one element, the last in row-major order counts. Floats are added and multiplied in float64, in a fixed order.
TILEFOLD_API Tensor scatter(const Tensor& x, const Indices& indices, const Tensor& values,
                            Update update = Update::Replace);

enum class Side : uint8_t { Left, Right };

/// Where each value would go in a sorted vector, in which NaNs come last.
TILEFOLD_API Tensor searchsorted(const Tensor& sorted, const Tensor& values, Side side = Side::Left);
/// The number of each element's bin. The edges may rise or fall.
TILEFOLD_API Tensor digitize(const Tensor& x, const Tensor& edges, bool includes_right = false);
/// Interpolates linearly between points, in float64. `xs` must rise. Beyond them, it gives `left` and `right`, or else
/// the nearest of `ys`.
TILEFOLD_API Tensor interp(const Tensor& x, const Tensor& xs, const Tensor& ys, const std::optional<Tensor>& left = {},
                           const std::optional<Tensor>& right = {});

}  // namespace tilefold
