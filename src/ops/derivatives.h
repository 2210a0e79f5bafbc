#pragma once

#include <optional>

#include "tilefold/elementwise.h"

namespace tilefold {

/// One use of an element-wise function. All the tensors have one dtype, which is no half.
struct ElementwiseUse {
  Elementwise function = {};
  const Tensors& operands;
  Tensor result;
  Tensor cotangent;
  bool is_clipping = false;
};

/// The cotangent times the partial derivative for one operand, or nothing if that is zero wherever it exists. Ties and
/// kinks follow PyTorch.
std::optional<Tensor> chained_derivative(const ElementwiseUse& use, size_t operand);

}  // namespace tilefold
