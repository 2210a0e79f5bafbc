// Binary search, written out as one gather for each halving, and what is built on it.

#include <algorithm>

#include "ops/arrays/gather.h"
#include "ops/arrays/shapes.h"
#include "ops/elementwise.h"
#include "ops/numbers.h"
#include "scalar/promotion.h"
#include "tilefold/building.h"
#include "tilefold/reduce.h"

namespace tilefold {
namespace {

/// In the order of a sort, which puts NaN last.
Tensor comes_before(const Tensor& a, const Tensor& b) {
  return is_float(common_dtype({a, b})) ? !(a >= b) && !isnan(a) : a < b;
}

}  // namespace

// The answer always lies in [first, first + left], and `left` follows from the length alone, so no lane ever branches.
Tensor searchsorted(const Tensor& sorted, const Tensor& values, Side side) {
  check_is_vector(sorted, "the sorted array");
  const DType dtype = promote(sorted.dtype(), values.dtype());
  const Tensor keys = astype(values, dtype);
  const auto lies_after = [&](const Tensor& index) {
    const Tensor element = astype(take_unchecked(sorted, index), dtype);
    return side == Side::Left ? comes_before(element, keys) : !comes_before(keys, element);
  };
  Tensor first = astype(0, DType::Int64);
  Tensor left = sorted.extent(0);
  if (holds_in_this_call(left == 0)) return broadcast_to(first, extents_of(keys));
  while (holds_in_this_call(left > 1)) {
    const Tensor half = left >> 1;
    const Tensor middle = first + half;
    first = where(lies_after(middle - 1), middle, first);
    left = left - half;
  }
  return first + lies_after(first);
}

Tensor digitize(const Tensor& x, const Tensor& edges, bool includes_right) {
  check_is_vector(edges, "bins");
  const Tensor earlier = slice(edges, 0, {}, -1);
  const Tensor later = slice(edges, 0, 1);
  const Tensor falls = any(later < earlier);
  expect(!(falls && any(later > earlier)), "bins must be monotonically increasing or decreasing");
  const Tensor rising = where(falls, slice(edges, 0, {}, {}, -1), edges);
  const Tensor found = searchsorted(rising, x, includes_right ? Side::Left : Side::Right);
  return where(falls, edges.extent(0) - found, found);
}

Tensor interp(const Tensor& x, const Tensor& xs, const Tensor& ys, const std::optional<Tensor>& left,
              const std::optional<Tensor>& right) {
  check_is_vector(xs, "xp");
  check_is_vector(ys, "fp");
  const Tensor count = xs.extent(0);
  require(count > 0, "points are given; expected at least one", count);
  require(ys.extent(0) == count, "is the length of fp, and not of xp", ys.extent(0));
  const auto wide = [](const Tensor& each) { return astype(each, DType::Float64); };
  const Tensor at = wide(x);
  const Tensor after = searchsorted(wide(xs), at, Side::Right);
  const Tensor first = maximum(after - 1, 0);
  const Tensor second = minimum(after, count - 1);
  const Tensor x0 = wide(take_unchecked(xs, first));
  const Tensor x1 = wide(take_unchecked(xs, second));
  const Tensor y0 = wide(take_unchecked(ys, first));
  const Tensor y1 = wide(take_unchecked(ys, second));
  // Beyond the ends no slope is used, but a NaN would still reach the gradient.
  const Tensor slope = (y1 - y0) / where(first == second, 1, x1 - x0);
  // Beside an infinite point, only one of the two ends gives a number.
  const Tensor from_left = slope * (at - x0) + y0;
  const Tensor from_right = slope * (at - x1) + y1;
  Tensor y = where(isnan(from_left), where(isnan(from_right) && y0 == y1, y0, from_right), from_left);
  y = where(first == second || at == x0, y0, y);
  if (left) y = where(after == 0, wide(*left), y);
  if (right) y = where(at > x1, wide(*right), y);
  return where(isnan(at) && count > 1, at, y);
}

}  // namespace tilefold
