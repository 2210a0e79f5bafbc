#pragma once

#include "scalar/builder.h"

/// Functions that take a float apart, or step through its format. All of them are exact or correctly rounded.
namespace tilefold::maths {

/// A float as mantissa * 2^exponent. Both are of its dtype.
struct Factored {
  Value mantissa;
  Value exponent;
};

/// The size of the mantissa is from 1/2 up to 1. Zeros, infinities and NaN are their own mantissa, with exponent 0.
Factored frexp(Value x);
/// `exponent` is a whole float, for which the result is normal.
Value two_to_the(Value exponent);
/// `exponent` is any whole float.
Value ldexp(Value x, Value exponent);
/// What lies after the point, with the sign of `x`.
Value fraction_of(Value x);

// These two depend on the format, so they also take halves. The result is then a float32.
Value nextafter(Value from, Value towards);
Value spacing(Value x);

}  // namespace tilefold::maths
