#pragma once

#include "scalar/builder.h"

/// The roots that are no instruction.
namespace tilefold::maths {

Value cbrt(Value x);
/// No square on the way overflows or underflows.
Value hypot(Value a, Value b);

}  // namespace tilefold::maths
