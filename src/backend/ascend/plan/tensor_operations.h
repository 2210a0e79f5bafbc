#pragma once

#include "scalar/function.h"

namespace tilefold {

/// Respells a legalised function in the operations that the 910B has calls for. That chip has no unsigned arithmetic,
/// tests integers only for equality, shifts only by a constant, and has neither Xor nor an integer Div or Abs.
///
/// For example, an int32 `a < b` becomes `not (max(a, b) == a)`, and `a ^ b` becomes `(a | b) - (a & b)`. What is left
/// on uint32 gives the same bits on int32, except ShiftRight, which has both forms.
Function in_tensor_operations(const Function& function);

}  // namespace tilefold
