#pragma once

#include "scalar/builder.h"

/// The hyperbolic functions and their inverses. exponentials.h has `tanh`.
namespace tilefold::maths {

Value sinh(Value x);
Value cosh(Value x);
Value arcsinh(Value x);
Value arccosh(Value x);
Value arctanh(Value x);

}  // namespace tilefold::maths
