#pragma once

#include <span>
#include <vector>

#include "scalar/function.h"
#include "scalar/number.h"

namespace tilefold {

using Numbers = std::vector<Number>;

/// Runs a function on one set of arguments. This is the definition of every Op.
Numbers evaluate(const Function& function, std::span<const Number> arguments);

}  // namespace tilefold
