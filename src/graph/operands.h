#pragma once

#include "graph/trace.h"

namespace tilefold {

/// NumPy 2's `result_type`: a weak number has a say only if its kind, bool, integer or float, is the highest.
DType common_dtype(const Tensors& operands);

/// The operand as arithmetic in `dtype` takes it. A weak integer must fit.
Term operand_as(const Tensor& operand, DType dtype);
/// The same, but any integer must.
Term exactly_as(const Tensor& operand, DType dtype);

}  // namespace tilefold
