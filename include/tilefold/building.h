// Arrays that are put together from others, inside a fused function. Each follows its namesake in NumPy 2, and is
// computed straight into the place where it is needed.

#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "tilefold/tensor.h"

namespace tilefold {

TILEFOLD_API Tensor concatenate(const Tensors& parts, int64_t axis = 0);
TILEFOLD_API Tensor stack(const Tensors& parts, int64_t axis = 0);

TILEFOLD_API Tensor hstack(const Tensors& parts);
TILEFOLD_API Tensor vstack(const Tensors& parts);
TILEFOLD_API Tensor dstack(const Tensors& parts);
TILEFOLD_API Tensor column_stack(const Tensors& parts);

/// `shape` has known integers.
inline Tensor full(const Tensors& shape, const Tensor& value, DType dtype) {
  return broadcast_to(astype(value, dtype), shape);
}
inline Tensor full_like(const Tensor& x, const Tensor& value) { return full(x.shape(), value, x.dtype()); }
inline Tensor zeros_like(const Tensor& x) { return full_like(x, 0); }
inline Tensor ones_like(const Tensor& x) { return full_like(x, 1); }

enum class Padding : uint8_t { Constant, Edge, Reflect, Symmetric, Wrap };

struct PadArgs {
  int64_t before = 0;
  int64_t after = 0;
  Padding mode = Padding::Constant;
  /// For Constant. Each broadcasts to its end.
  Tensor value_before = 0;
  Tensor value_after = 0;
};

/// Along one axis.
TILEFOLD_API Tensor pad(const Tensor& x, int64_t axis, const PadArgs& args);
/// `shift` is a known integer.
TILEFOLD_API Tensor roll(const Tensor& x, const Tensor& shift, int64_t axis);
/// `counts` are known integers, for the last axes.
TILEFOLD_API Tensor tile(const Tensor& x, const Tensors& counts);
/// Repeats each element a known number of times.
TILEFOLD_API Tensor repeat(const Tensor& x, const Tensor& count, int64_t axis);
/// Repeats each element as often as `counts` says. Their sum must be `total`, a known integer.
TILEFOLD_API Tensor repeat(const Tensor& x, const Tensor& counts, const Tensor& total, int64_t axis);
/// Vector i runs along axis i of each result, as with NumPy's `indexing="ij"`.
TILEFOLD_API Tensors meshgrid(const Tensors& vectors);

/// A view with a new last axis: the windows of a known length that slide along `axis`.
TILEFOLD_API Tensor sliding_windows(const Tensor& x, const Tensor& length, int64_t axis);
/// It becomes the last axis. `offset` is a known integer.
TILEFOLD_API Tensor diagonal(const Tensor& x, const Tensor& offset = 0, int64_t axis1 = 0, int64_t axis2 = 1);
TILEFOLD_API Tensor trace(const Tensor& x, const Tensor& offset = 0, int64_t axis1 = 0, int64_t axis2 = 1);

/// The diagonal of a matrix, or the matrix that has a vector on that diagonal.
TILEFOLD_API Tensor diag(const Tensor& x, int64_t offset = 0);
TILEFOLD_API Tensor tril(const Tensor& x, const Tensor& offset = 0);
TILEFOLD_API Tensor triu(const Tensor& x, const Tensor& offset = 0);

/// `x` as it would be after `x[intervals...] = values`. The intervals are for the first axes.
TILEFOLD_API Tensor with_part(const Tensor& x, const std::vector<Interval>& intervals, const Tensor& values);

}  // namespace tilefold
