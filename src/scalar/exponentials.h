#pragma once

#include "scalar/builder.h"

/// The exponential, the logarithm and the functions built on them. None uses a branch or a lookup table.
namespace tilefold::maths {

Value exp(Value x);
Value exp_nonpositive(Value x);
Value exp2(Value x);
Value expm1(Value x);
Value log(Value x);
Value log2(Value x);
Value log10(Value x);
Value log1p(Value x);
Value pow(Value x, Value y);
/// `pow` computes float32 powers in float64. This version is for processors that have no float64.
Value pow_in_own_dtype(Value x, Value y);
Value tanh(Value x);
Value erf(Value x);
Value sigmoid(Value x);

}  // namespace tilefold::maths
