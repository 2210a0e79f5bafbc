#pragma once

#include "scalar/builder.h"

/// The tangent, the inverses of the trigonometric functions, and units of angle.
namespace tilefold::maths {

Value tan(Value x);
/// sin(pi x) / (pi x), where the product is rounded as in NumPy.
Value sinc(Value x);
Value arcsin(Value x);
Value arccos(Value x);
Value arctan(Value x);
Value arctan2(Value y, Value x);
Value degrees(Value x);
Value radians(Value x);

}  // namespace tilefold::maths
