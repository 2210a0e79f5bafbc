#pragma once

#include <optional>
#include <string_view>

#include "tilefold/elementwise.h"

namespace tilefold {

/// By NumPy's name for it.
std::optional<Elementwise> elementwise_named(std::string_view name);

/// NumPy 2's `result_type`: a weak number has a say only if its kind, bool, integer or float, is the highest.
DType common_dtype(const Tensors& operands);

/// The shape that they broadcast to.
Dims common_shape(const Tensors& operands);
/// Its rank. There is at least one operand.
int64_t common_rank(const Tensors& operands);

/// As `astype`, except that a half is held in float32 without being rounded, as the result of arithmetic on halves is.
/// It lets a formula of ours keep the digits of its own constants.
Tensor unrounded_as(const Tensor& x, DType dtype);

/// Quicker than `exp`, since it need not handle overflow. It takes floats.
Tensor exp_of_nonpositive(const Tensor& x);

}  // namespace tilefold
