// NumPy's shorthands for joining arrays, and for parts of matrices.

#include <algorithm>

#include "ops/arrays/shapes.h"
#include "support/fail.h"
#include "tilefold/arranging.h"
#include "tilefold/building.h"
#include "tilefold/elementwise.h"

namespace tilefold {
namespace {

Tensors each_of(Tensors parts, Tensor (*change)(const Tensor&)) {
  std::ranges::transform(parts, parts.begin(), change);
  return parts;
}

/// For each element of the last two axes, how far it lies above the main diagonal. A vector stands for every row.
Tensor diagonal_offsets(const Tensor& x) {
  return arange(x.extent(-1)) - expand_dims(arange(x.extent(x.rank() > 1 ? -2 : -1)), 1);
}

}  // namespace

Tensor hstack(const Tensors& parts) {
  return concatenate(each_of(parts, atleast_1d), !parts.empty() && parts[0].rank() > 1 ? 1 : 0);
}

Tensor vstack(const Tensors& parts) { return concatenate(each_of(parts, atleast_2d), 0); }

Tensor dstack(const Tensors& parts) {
  return concatenate(each_of(parts, [](const Tensor& x) { return x.rank() > 2 ? x : expand_dims(atleast_2d(x), 2); }),
                     2);
}

Tensor column_stack(const Tensors& parts) {
  return concatenate(each_of(parts, [](const Tensor& x) { return x.rank() > 1 ? x : expand_dims(atleast_1d(x), 1); }),
                     1);
}

Tensor diag(const Tensor& x, int64_t offset) {
  if (x.rank() == 2) return diagonal(x, offset);
  if (x.rank() != 1) fail<ValueError>("diag takes 1 or 2 dimensions, and the array has {}", x.rank());
  const Tensor by_column = pad(x, 0, {std::max<int64_t>(offset, 0), std::max<int64_t>(-offset, 0)});
  return where(diagonal_offsets(by_column) == offset, by_column, astype(0, x.dtype()));
}

Tensor tril(const Tensor& x, const Tensor& offset) {
  return where(diagonal_offsets(x) <= offset, x, astype(0, x.dtype()));
}
Tensor triu(const Tensor& x, const Tensor& offset) {
  return where(diagonal_offsets(x) >= offset, x, astype(0, x.dtype()));
}

}  // namespace tilefold
