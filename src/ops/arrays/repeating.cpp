// Arrays in which the elements of another appear several times, or only some of them.

#include <algorithm>

#include "graph/shape_rules.h"
#include "ops/arrays/gather.h"
#include "ops/arrays/shapes.h"
#include "ops/lowering.h"
#include "ops/numbers.h"
#include "ops/pullback.h"
#include "tilefold/building.h"
#include "tilefold/elementwise.h"
#include "tilefold/reduce.h"
#include "tilefold/scan.h"

namespace tilefold {
namespace {

struct Slide {
  static constexpr std::string_view kName = "sliding windows";

  TensorType infer() const { return {x.dtype(), slid_shape(shape_of(x), axis, example_integer(length, "a window"))}; }
  Term lower(Lowering& to) const { return to.graph().slide(to[x], axis, to.integer(length)); }
  /// Element i lies at place k of window i - k.
  void pull_back(Pullback& back) const {
    const Tensor g = back.cotangent();
    const Tensor windows = along_axis(arange(x.extent(axis)), axis, g.rank()) - arange(length);
    const Tensor exists = windows >= 0 && windows < g.extent(axis);
    back.add(x, sum(where(exists, gathered(g, axis, where(exists, windows, 0)), 0), {.axis = -1}));
  }

  Tensor x;
  Tensor length;
  int64_t axis = 0;
};

/// Adds an axis of `count` copies at `place`, beside `axis`, and merges the two.
Tensor with_copies(const Tensor& x, int64_t axis, int64_t place, const Tensor& count) {
  example_integer(count, "a count");
  const Tensor expanded = expand_dims(x, place);
  Tensors shape = extents_of(x);
  shape[axis] = shape[axis] * astype(count, DType::Int64);
  return reshape(stretched(expanded, expanded, place, count), shape);
}

}  // namespace

Tensor tile(const Tensor& x, const Tensors& counts) {
  Tensor tiled = with_rank(x, std::max(x.rank(), std::ssize(counts)));
  for (int64_t axis = tiled.rank() - std::ssize(counts); const Tensor& count : counts) {
    tiled = with_copies(tiled, axis, axis, count);
    ++axis;
  }
  return tiled;
}

Tensor repeat(const Tensor& x, const Tensor& count, int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  return with_copies(x, axis, axis + 1, count);
}

Tensor repeat(const Tensor& x, const Tensor& counts, const Tensor& total, int64_t axis) {
  axis = normalize_axis(axis, x.rank());
  const Tensor each = broadcast_to(astype(counts, DType::Int64), {x.extent(axis)}, "the array of counts");
  expect(all(each >= 0) && sum(each) == total, "a count is negative, or the counts do not add up to the total");
  return take_unchecked(x, searchsorted(cumsum(each), arange(total), Side::Right), axis);
}

Tensors meshgrid(const Tensors& vectors) {
  Tensors grids;
  Tensors shape;
  for (const Tensor& vector : vectors) {
    check_is_vector(vector, "an axis of the grid");
    shape.push_back(vector.extent(0));
  }
  for (const Tensor& vector : vectors)
    grids.push_back(broadcast_to(along_axis(vector, std::ssize(grids), std::ssize(vectors)), shape));
  return grids;
}

Tensor sliding_windows(const Tensor& x, const Tensor& length, int64_t axis) {
  return record(Slide{x, length, normalize_axis(axis, x.rank())});
}

Tensor diagonal(const Tensor& x, const Tensor& offset, int64_t axis1, int64_t axis2) {
  example_integer(offset, "the offset of a diagonal");
  Dims order = list_of(normalize_axes({}, x.rank()) & ~normalize_axes({axis1, axis2}, x.rank()));
  order.push_back(axis1);
  order.push_back(axis2);
  const Tensor first_row = maximum(-astype(offset, DType::Int64), 0);
  const Tensor first_column = maximum(astype(offset, DType::Int64), 0);
  const Tensor steps = arange(minimum(x.extent(axis1) - first_row, x.extent(axis2) - first_column));
  return take_unchecked(transpose(x, order), {{steps + first_row, steps + first_column}, {x.rank() - 2, x.rank() - 1}});
}

Tensor trace(const Tensor& x, const Tensor& offset, int64_t axis1, int64_t axis2) {
  return sum(diagonal(x, offset, axis1, axis2), {.axis = -1});
}

}  // namespace tilefold
