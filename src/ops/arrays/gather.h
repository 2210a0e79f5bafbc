#pragma once

#include "tilefold/indexing.h"

namespace tilefold {

/// As `take`, for int64 indices that are not negative. One that is too large gives an arbitrary element, and no error.
Tensor take_unchecked(const Tensor& x, const Indices& indices);
inline Tensor take_unchecked(const Tensor& x, const Tensor& indices, int64_t axis = 0) {
  return take_unchecked(x, {{indices}, {axis}});
}

/// As `take_along_axis`, for such indices. They have the rank of `x`, and broadcast with it along the other axes.
Tensor gathered(const Tensor& x, int64_t axis, const Tensor& indices);

/// The given indices of `x` as int64s from 0, with axes from 0. The call fails if one is out of range.
Indices checked(const Tensor& x, Indices indices);

}  // namespace tilefold
