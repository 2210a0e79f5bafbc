#pragma once

#include "scalar/float_parts.h"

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
/// These three are for processors on which Op::Exp is one instruction.
Value tanh_by_exp_instruction(Value x);
Value erf_by_exp_instruction(Value x);
Value sigmoid_by_exp_instruction(Value x);

// Parts of other functions.

/// factor * exp(x.high + x.low). It overflows or underflows only with the result, if the factor is from 1/2 to 1, or
/// is smaller and x is negative. `x.low` is finite, and about a rounding error of `x.high`.
Value exp_times(const Pair& x, Value factor);
/// ln((x.high + x.low) * 2^octaves), for a whole float `octaves`. `x.high` alone decides the special values.
Value log_of_pair(const Pair& x, Value octaves);
/// ln(x) with about 11 extra bits of precision, for a positive, finite x.
Pair careful_log(Value x);

}  // namespace tilefold::maths
