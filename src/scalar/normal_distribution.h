#pragma once

#include "scalar/builder.h"

/// The tails of the error function and of the normal distribution, and their inverses, under SciPy's names.
namespace tilefold::maths {

Value erfc(Value x);
Value erfinv(Value y);
Value ndtr(Value x);
Value log_ndtr(Value x);
Value ndtri(Value p);

}  // namespace tilefold::maths
