#pragma once

#include "scalar/float_parts.h"

namespace tilefold::maths {

/// pi / 2.
inline constexpr LongConstant kQuarterTurn = {{0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}};

/// Returns sin(x + quarters * pi / 2), and a bool that is true if |x| is too large for this argument reduction.
Values sin_of_moderate(Value x, int quarters);

/// The same sine for those large finite x, by Payne and Hanek's argument reduction.
Value sin_of_huge(Value x, int quarters);
/// `sin_of_huge` for float32, using only 32-bit types.
Value sin_of_huge_in_32_bits(Value x, int quarters);

}  // namespace tilefold::maths
