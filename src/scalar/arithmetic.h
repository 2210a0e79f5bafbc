#pragma once

#include "scalar/builder.h"

/// The operations whose edge cases NumPy defines, for any dtype that it defines them on. Operands share a dtype.
namespace tilefold::numpy {

Value absolute(Value x);
Value sign(Value x);
/// Integers give 0 for a divisor of 0.
Value floor_divide(Value a, Value b);
/// With the sign of the divisor.
Value remainder(Value a, Value b);
/// With the sign of the dividend.
Value fmod(Value a, Value b);
/// An integer exponent must not be negative.
Value power(Value x, Value y);
Value logaddexp(Value a, Value b);
/// A count that is negative, or the dtype's width or more, shifts every bit out.
Value shift(Op op, Value x, Value count);
/// Eq, Ne, Lt or Le. Exact for any two integer dtypes too.
Value compare(Op op, Value a, Value b);
/// Add, Mul, Max, Min, MaxNum or MinNum. On bools, logic does the same job.
Value combine(Op op, Value a, Value b);

}  // namespace tilefold::numpy
