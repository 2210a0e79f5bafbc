// More views, inside a fused function. Each follows its namesake in NumPy 2, and costs nothing.

#pragma once

#include <cstdint>

#include "tilefold/tensor.h"

namespace tilefold {

/// Reverses the order of the axes.
TILEFOLD_API Tensor transpose(const Tensor& x);
TILEFOLD_API Tensor swapaxes(const Tensor& x, int64_t first, int64_t second);
inline Tensor matrix_transpose(const Tensor& x) { return swapaxes(x, -2, -1); }
TILEFOLD_API Tensor moveaxis(const Tensor& x, const Axes& source, const Axes& destination);
TILEFOLD_API Tensor flip(const Tensor& x, const Axes& axes = {});
inline Tensor ravel(const Tensor& x) { return reshape(x, {-1}); }
TILEFOLD_API Tensor atleast_1d(const Tensor& x);
TILEFOLD_API Tensor atleast_2d(const Tensor& x);

/// Into equal parts.
TILEFOLD_API Tensors split(const Tensor& x, int64_t count, int64_t axis = 0);
/// Before each of these known positions.
TILEFOLD_API Tensors split_at(const Tensor& x, const Tensors& positions, int64_t axis = 0);

}  // namespace tilefold
