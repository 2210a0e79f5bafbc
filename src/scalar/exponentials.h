#pragma once

#include "scalar/builder.h"

/// The exponential and the logarithm, and the functions that are made of them, without a branch or a table.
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
/// For a processor without float64, in which `pow` of float32 works.
Value pow_in_own_dtype(Value x, Value y);
Value tanh(Value x);
Value erf(Value x);
Value sigmoid(Value x);

}  // namespace tilefold::maths
