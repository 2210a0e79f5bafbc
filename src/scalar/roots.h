#pragma once

#include "scalar/builder.h"

/// The roots that are no instruction.
namespace tilefold::maths {

Value cbrt(Value x);
/// No square on the way overflows or underflows.
/// sqrt(a / b) in float64 within 2e-9, which is enough for a result that is rounded to float32. It takes a fraction of
/// the time of a division and a root. `a` is 0 or more, and `b` positive. Their product must be 0 or a normal number.
Value rough_root_of_ratio(Value a, Value b);
Value hypot(Value a, Value b);

}  // namespace tilefold::maths
