#pragma once

#include "ops/trace.h"

namespace tilefold {

/// NumPy 2's `result_type`: a weak number has a say only if its kind, bool, integer or float, is the highest.
DType common_dtype(const Tensors& operands);

/// The operand as arithmetic in `dtype` takes it. A weak integer must fit. A weak number beside halves is rounded to
/// a half, as in NumPy, unless it would overflow or vanish.
Term operand_as(const Tensor& operand, DType dtype);
/// The operand in the dtype that `dtype` is computed in. Any integer must fit.
Term exactly_as(const Tensor& operand, DType dtype);

/// As `astype`, except that a half is held in float32 without being rounded, as the result of arithmetic on halves is.
/// It lets a formula of ours keep the digits of its own constants.
Tensor unrounded_as(const Tensor& x, DType dtype);

}  // namespace tilefold
