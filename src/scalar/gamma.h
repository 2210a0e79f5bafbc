#pragma once

#include "scalar/builder.h"

/// The gamma function.
namespace tilefold::maths {

/// log |gamma(x)|. As in SciPy, infinities give themselves.
Value gammaln(Value x);

}  // namespace tilefold::maths
