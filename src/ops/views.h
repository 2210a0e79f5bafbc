#pragma once

#include <optional>
#include <string>

#include "tilefold/tensor.h"

namespace tilefold {

/// Each dimension is one of the operand's, or IndexingMap::kNone for a new one. Those left out must have one element.
Tensor arranged(const Tensor& x, const Dims& dimensions);

/// An error calls `x` by `name`.
Tensor broadcast_like(const Tensor& x, const Tensor& like, const std::string& name);

/// Throws a TypeError unless the argument of this name is absent or has bools.
void check_bools(const std::optional<Tensor>& mask, std::string_view name);
/// Also checks that it broadcasts to the shape of `x`.
void check_mask(const std::optional<Tensor>& mask, const Tensor& x, std::string_view name);

}  // namespace tilefold
