#pragma once

#include "scalar/builder.h"

/// Operations that follow NumPy in their edge cases, for every dtype that NumPy supports. Operands share a dtype.
namespace tilefold::numpy {

Value absolute(Value x);
Value sign(Value x);
/// Integers give 0 for a divisor of 0.
Value floor_divide(Value a, Value b);
/// The result has the sign of the divisor.
Value remainder(Value a, Value b);
/// The result has the sign of the dividend.
Value fmod(Value a, Value b);
Value gcd(Value a, Value b);
Value lcm(Value a, Value b);
/// An integer exponent must not be negative.
Value power(Value x, Value y);
/// Whether a float's power with this constant exponent is computed as a product.
constexpr bool is_multiplied_out(double exponent) { return exponent == 2 || exponent == 3 || exponent == 4; }
Value logaddexp(Value a, Value b);
Value logaddexp2(Value a, Value b);
Value heaviside(Value x, Value at_zero);
/// The number of ones in the size of an integer, as a uint8.
Value bitwise_count(Value x);
/// A count that is negative, or the dtype's width or more, shifts every bit out.
Value shift(Op op, Value x, Value count);
/// `op` is Eq, Ne, Lt or Le. The operands may also be of two different integer dtypes, and are then compared exactly.
Value compare(Op op, Value a, Value b);
/// `op` is Add, Mul, Max, Min, MaxNum or MinNum. On bools, Add and Max become Or, and Mul and Min become And.
Value combine(Op op, Value a, Value b);

}  // namespace tilefold::numpy
