#pragma once

#include "tilefold/indexing.h"

namespace tilefold {

/// As `take`, for int64 indices that are not negative. One that is too large gives an arbitrary element, and no error.
Tensor take_unchecked(const Tensor& x, const Indices& indices);
inline Tensor take_unchecked(const Tensor& x, const Tensor& indices, int64_t axis = 0) {
  return take_unchecked(x, {{indices}, {axis}});
}

/// The same indices of `x` as int64s from 0, with axes from 0. The call fails if one is out of range.
Indices checked(const Tensor& x, Indices indices);

}  // namespace tilefold
